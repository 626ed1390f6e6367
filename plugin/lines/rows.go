package lines

import (
	"bytes"
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// rowsPerBatch bounds the memory of a batch of very short lines. It is large because `split` and a sequential
// broker wait for each batch to be committed.
const rowsPerBatch = 16_384

// rows cuts another scanner's messages of many lines into messages of one.
type rows struct {
	service.SimpleBatchScanner
	perBatch int
	// rest is the lines that have been read and not yet sent.
	rest []byte
}

func (r *rows) NextBatch(ctx context.Context) (service.MessageBatch, error) {
	var batch service.MessageBatch
	for len(batch) == 0 {
		if len(r.rest) == 0 {
			packed, err := r.SimpleBatchScanner.NextBatch(ctx)
			if err != nil {
				return nil, err
			}
			r.rest, err = packed[0].AsBytes()
			if err != nil {
				return nil, err
			}
		}
		for len(r.rest) > 0 && len(batch) < r.perBatch {
			var line []byte
			line, r.rest, _ = bytes.Cut(r.rest, newline)
			line = bytes.TrimSpace(line)
			if len(line) > 0 {
				batch = append(batch, service.NewMessage(line[:len(line):len(line)]))
			}
		}
	}
	return batch, nil
}
