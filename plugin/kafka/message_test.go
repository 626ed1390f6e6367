package kafka

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/source/kafka"
)

func TestPackedRecordsGiveTheChangesThatTheyWouldAlone(t *testing.T) {
	batch := &kafka.Batch{Stream: &change.Stream{}, From: 3}
	for i, value := range []string{
		`{"id":0}`, "{\"\ufeffid\":1}", `{"id":2} {"id":3}`, `{broken}`, `{"ts_ms":1,"xid":2,"database":"shop","table":"t","type":"insert","data":{"id":4}}`,
		"{\"id\":5}\n{\"id\":6}", `[{"id":7},{"id":8}]`, "", `{"id":9}`, `{"id":10}`, `{"id":11}`, `{"id":12}`, `{"id":13}`, `{"id":14}`, "{\"id\":15}\r{\"id\":16}",
	} {
		// A transaction's marker lies between the twelfth record and the next.
		batch.Records = append(batch.Records, &kgo.Record{Topic: "orders", Offset: int64(5 + i + i/12), Key: fmt.Append(nil, i), Value: []byte(value)})
	}
	batch.Records[9].Headers = []kgo.RecordHeader{{Key: "operation", Value: []byte("delete")}}

	describe := func(pack bool) (changes []string, counts []uint64, unused uint64) {
		decoder, err := format.New(format.Options{Format: "row"})
		require.NoError(t, err)
		for _, m := range messages(batch, pack) {
			body, err := m.AsBytes()
			require.NoError(t, err)
			origin := format.OriginOf(m)
			counts, unused = append(counts, origin.Count), unused+origin.Unused
			for i, c := range decoder.Decode(nil, body, m) {
				number := origin.Seq + min(uint64(i), origin.Count-1)
				changes = append(changes, fmt.Sprintf("%d %s %s %v %v", number, c.Op, format.Replayable(c), c.Err, format.ReplayMetadata(m, i)))
			}
		}
		return changes, counts, unused
	}
	want, _, _ := describe(false)
	got, counts, unused := describe(true)
	require.Equal(t, want, got)
	require.Equal(t, []uint64{5, 1, 1, 1, 1, 1, 2, 2, 1}, counts)
	require.EqualValues(t, 3, unused)
}
