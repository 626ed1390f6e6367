package output

import (
	"bytes"
	"cmp"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// maxShortfall is how many bytes the rows of one piece may lack, in all, of jsonscan.ShortRow each.
const maxShortfall = 8 << 20

// inPieces writes a batch, and gathers by index why any of its messages were left out. A batch policy counts bytes,
// but a row takes some hundred bytes of memory however short it is. So millions of tiny rows are written a part at a
// time, as if they had been several batches. A batch of ordinary rows is one piece.
func inPieces(batch service.MessageBatch, write func(piece service.MessageBatch, last bool) (map[int]error, error)) (failed map[int]error, err error) {
	failed = map[int]error{}
	for start := 0; start < len(batch); {
		end := start + pieceLength(batch[start:])
		// After an error the sink has stopped, and turns the later pieces away.
		own, ownErr := write(batch[start:end], end == len(batch))
		for i, reason := range own {
			failed[start+i] = reason
		}
		start, err = end, cmp.Or(err, ownErr)
	}
	return failed, err
}

func pieceLength(batch service.MessageBatch) int {
	total := 0
	for i, msg := range batch {
		total += shortfall(msg)
		if total > maxShortfall && i > 0 {
			return i
		}
	}
	return len(batch)
}

// shortfall judges a message's rows by its lines, or by the objects in an array.
func shortfall(msg *service.Message) int {
	body, _ := msg.AsBytes()
	if origin := format.OriginOf(msg); origin != nil && (origin.Ops != nil || origin.Count > 1) {
		return max(int(origin.Count)*jsonscan.ShortRow-len(body), 0) //nolint:gosec // A message holds some thousand rows.
	}
	mark := []byte{'\n'}
	if len(body) > 0 && body[0] == '[' {
		mark = []byte{'{'}
	}
	return max(bytes.Count(body, mark)*jsonscan.ShortRow-len(body), 0)
}
