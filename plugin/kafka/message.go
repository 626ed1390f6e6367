package kafka

import (
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/source/kafka"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

// packBytes bounds a message of many records.
const packBytes = 1 << 20

// messages makes a message of each record or, with pack, of each run of plain records.
func messages(batch *kafka.Batch, pack bool) service.MessageBatch {
	var out service.MessageBatch
	var topic, partition any = batch.Records[0].Topic, int64(batch.Records[0].Partition)
	delivery := &change.Delivery{}
	due := batch.From
	for rest := batch.Records; len(rest) > 0; {
		count, size := 0, 0
		if pack {
			count, size = plainRun(rest)
		}
		run := rest[:max(count, 1)]
		rest = rest[len(run):]
		seq := uint64(run[0].Offset)
		origin := delivery.Place(change.Origin{Stream: batch.Stream, Seq: seq, Count: uint64(len(run)), Unused: seq - due, Watermark: batch.Watermark})
		due = seq + origin.Count
		var m *service.Message
		if len(run) == 1 {
			m = single(run[0])
		} else {
			m = service.NewMessage(joinValues(run, size))
			origin.MetadataOf = func(row int) change.Metadata { return single(run[row]) }
		}
		m.MetaSetMut("kafka_topic", topic)
		m.MetaSetMut("kafka_partition", partition)
		out = append(out, shim.WithOrigin(m, &origin))
	}
	return out
}

// single returns a record's message, with the metadata that is its own.
func single(r *kgo.Record) *service.Message {
	m := service.NewMessage(r.Value[:len(r.Value):len(r.Value)])
	// Headers go first, so that none can stand in for a key of ours.
	for _, h := range r.Headers {
		m.MetaSetMut(h.Key, string(h.Value))
	}
	m.MetaSetMut("kafka_key", string(r.Key))
	m.MetaSetMut("kafka_offset", r.Offset)
	m.MetaSetMut("kafka_timestamp_ms", r.Timestamp.UnixMilli())
	m.MetaSetMut("kafka_timestamp_unix", r.Timestamp.Unix())
	m.MetaSetMut("kafka_tombstone_message", r.Value == nil)
	return m
}

// plainRun measures the leading records that have consecutive offsets and no headers, and that are each one row of
// JSON Lines. The nth row of their message is then the nth record, and has its number.
func plainRun(records []*kgo.Record) (count, size int) {
	for _, r := range records {
		if r.Offset != records[0].Offset+int64(count) || len(r.Headers) > 0 || size+len(r.Value) >= packBytes || !jsonscan.IsLine(r.Value) {
			break
		}
		count, size = count+1, size+len(r.Value)+1
	}
	return count, size
}

func joinValues(records []*kgo.Record, size int) []byte {
	lines := make([]byte, 0, size)
	for _, r := range records {
		lines = append(append(lines, r.Value...), '\n')
	}
	return lines
}
