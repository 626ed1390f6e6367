package write_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

func TestEncodeOrder(t *testing.T) {
	encode := func(value string) string {
		encoded, err := write.EncodeOrder(value, time.UTC)
		require.NoError(t, err)
		return encoded
	}
	for _, rising := range [][]string{
		{"-100", "-20.5", "-20", "-0.001", "0", "0.25", "0.5", "9", "10", "1.1e+06", "9007199254740992", "9007199254740993"},
		{"2024-01-01", "2024-01-01T08:00:01+08:00", "2024-01-01T00:00:01.25Z", "2024-01-01T00:00:01.5Z", "2024-01-01T00:00:01.500000001Z"},
		{"0/A", "0/16B3748", "0/FFFFFFFF", "1/0", "10/0"},
		{"binlog.000009:154", "binlog.000009:1020", "binlog.000010:4"},
		{"00000025:00000009:0002", "00000025:0000000a:0001", "00000025:00000010:0001"},
		{"000000000000009f", "0000000000000100", "0000000000000e01", "00000000000010e5", "00000000000010f0"},
		{"v9", "v10"},
		{"2024年12月31日", "2025年1月1日", "31 Jan 2025", "February 1, 2025"},
		{"1E-3", "20", "1.5E3", "2E+3", "1.700000001E9", "1.70000001E9", "1700000011"},
		{"0-1-999", "0-1-2024", "0-1-10000"},
		{"16/DEC", "16/FEB", "17/0"},
		{"market-1-bin.000009:4", "market-1-bin.000010:4"},
	} {
		for i := range rising[1:] {
			require.Less(t, encode(rising[i]), encode(rising[i+1]), "%s before %s", rising[i], rising[i+1])
		}
	}
	require.Equal(t, encode("12"), encode("012.0"))
	_, err := write.EncodeOrder("null", time.UTC)
	require.ErrorContains(t, err, "order_by")
}

func TestOrderByNeverComparesDatesAsText(t *testing.T) {
	for _, pair := range [][2]string{
		{"12/11/2024", "01/02/2025"},
		{"12/31/24 9:00", "1/2/25 9:00"},
		{"31.12.2024", "01.02.2025"},
		{"31-12-2024 09:00:00", "01-02-2025 09:00:00"},
		{"Jan 1 2024", "Feb 1 2024"},
		{"31-JAN-24", "01-FEB-24"},
		{"Wed, 31 Jan 2024 09:00:00 GMT", "Thu, 01 Feb 2024 09:00:00 GMT"},
	} {
		older, olderErr := write.EncodeOrder(pair[0], time.UTC)
		newer, newerErr := write.EncodeOrder(pair[1], time.UTC)
		if err := cmp.Or(olderErr, newerErr); err != nil {
			require.ErrorContains(t, err, "ts_parse")
		} else {
			require.Less(t, older, newer, pair)
		}
	}
}

func TestOrderByPassesOverLateChanges(t *testing.T) {
	w := newWriter(t, upsertBy("id"))
	w.write(ordered(put(`{"id":1,"v":"new"}`), "10"), ordered(put(`{"id":1,"v":"old"}`), "9"), ordered(del(`{"id":2}`), "7"))
	w.write(ordered(del(`{"id":1}`), "8"), ordered(put(`{"id":2,"v":"old"}`), "6"), ordered(put(`{"id":3,"v":"first"}`), "5"))
	w.write(ordered(put(`{"id":3,"v":"tie"}`), "5"))
	w.requireRows(`{"id":1,"v":"new"}`, `{"id":3,"v":"tie"}`)
}

func TestTheOlderProcessIsRefusedOnceTheNewerHasWritten(t *testing.T) {
	older := newWriter(t, upsertBy("id"))
	first, second := &change.Stream{Pipeline: "p", Name: "s", Epoch: 1}, &change.Stream{Pipeline: "p", Name: "s", Epoch: 2}
	older.write(numbered(put(`{"id":1}`), first, 0, 0))
	older.another().write(numbered(del(`{"id":2}`), second, 2, 0))
	failed := older.try(numbered(put(`{"id":2}`), first, 1, 0), put(`{"id":3}`))
	require.Len(t, failed, 1)
	require.ErrorIs(t, failed[0], fault.ErrSuperseded)
	require.True(t, first.Superseded())
	older.requireRows(`{"id":1}`, `{"id":3}`)
}

func TestOneSourcesTruncateLeavesTheOthersRows(t *testing.T) {
	a, b := &change.Shape{Table: change.Table{Database: "a", Name: "t"}}, &change.Shape{Table: change.Table{Database: "b", Name: "t"}}
	s := upsertBy("id")
	s.OnBadRow = config.Reject
	w := newWriter(t, s)
	w.write(from(a, put(`{"id":1}`)), from(b, put(`{"id":2}`)))
	w = w.restart()
	require.ErrorContains(t, w.try(from(a, truncate()))[0], "source_column")
	w.requireRows(`{"id":1}`, `{"id":2}`)

	s.SourceColumn = "src"
	for _, s.Encoding = range []config.Encoding{config.Position, config.Equality} {
		w = newWriter(t, s)
		w.write(from(a, put(`{"id":1}`)), from(b, put(`{"id":1}`)), from(b, put(`{"id":5}`)))
		w.write(from(a, put(`{"id":2}`)), from(b, put(`{"id":2}`)), from(a, truncate()), from(a, put(`{"id":3}`)), from(b, del(`{"id":5}`)))
		w.write(from(a, put(`{"id":1}`)), from(b, put(`{"id":1}`)))
		w.requireRows(`{"id":1,"src":"a.t"}`, `{"id":3,"src":"a.t"}`, `{"id":1,"src":"b.t"}`, `{"id":2,"src":"b.t"}`)
	}
}

func TestClearEmptiesAnAppendTable(t *testing.T) {
	w := newWriter(t, config.Defaults())
	w.write(put(`{"n":1}`))
	w.write(put(`{"n":2}`), msg(change.Clear, ""), put(`{"n":3}`))
	w.requireRows(`{"n":3}`)
}

func TestAReplayedChangeOfKeyKeepsItsOwnValues(t *testing.T) {
	w := newWriter(t, upsertBy("id"))
	w.write(put(`{"id":1,"note":"first"}`))
	for range 2 {
		w.write(moved(`{"id":1}`, `{"id":2,"note":`+change.Unchanged+`}`), put(`{"id":1,"note":"second"}`))
		w.requireRows(`{"id":1,"note":"second"}`, `{"id":2,"note":"first"}`)
		w = w.restart()
	}
}

func TestRowsOfALoadOutlastWhatComesLateOrAgain(t *testing.T) {
	for name, sequence := range map[string][]int{"a clear comes again": {0, 1, 2, 0}, "a clear comes late": {1, 2, 0}, "a row comes again": {0, 1, 2, 3, 2}} {
		t.Run(name, func(t *testing.T) {
			w, stream := newWriter(t, upsertBy("id")), &change.Stream{Pipeline: "p", Name: "s"}
			sent := []write.Part{msg(change.Clear, ""), msg(change.Load, `{"id":1,"v":"a"}`), msg(change.Load, `{"id":2,"v":"a"}`), update(`{"id":2,"v":"b"}`)}
			want := `{"id":2,"v":"a"}`
			for _, seq := range sequence {
				p := numbered(sent[seq], stream, uint64(seq), 0)
				p.Origin.Shape = bare
				if w.write(p); seq == 3 {
					want = `{"id":2,"v":"b"}`
				}
			}
			w.requireRows(`{"id":1,"v":"a"}`, want)
		})
	}
}
