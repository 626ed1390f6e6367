package ledger

import (
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/write/badrow"
)

// A table's watermark can pass numbers that it was never offered: those before its first change, and those that a Kafka
// group's offsets are moved over. It lists them, so that it does not take them for a replay if the offsets are moved back.

// unread is a run of such numbers, from the first up to the second.
type unread [2]uint64

// checkJump refuses a jump that nobody has asked for, if the table may lack changes by it or get some twice.
func (l *Ledger) checkJump(st *State, s *change.Stream) error {
	const remedy = "to go on regardless, set `on_gap: continue` on the input"
	if !st.Stored || l.view.Properties[badrow.DeadLettersProperty] != "" {
		return nil
	}
	reached := max(st.Watermark, st.End)
	sameNumbers := st.Generation == s.Generation || s.Jump.Unidentified
	switch {
	case s.Jump.Unasked && s.Jump.To > 0 && (s.Jump.To > reached || !sameNumbers):
		return fault.Refuse("table %s may lack records of partition %s: the group's offset was lost, and reading went on from offset %d. "+
			"If the topic has earlier records, move the group's offsets back to them; %s", l.view.Name, s.Name, s.Jump.To, remedy)
	case s.Jump.Unidentified && st.Generation != s.Generation && s.Jump.To < reached && !l.upserts():
		return fault.Refuse("table %s may hold already the records of partition %s from offset %d up to %d: the group's offset was moved or lost, "+
			"and these brokers do not say whether the topic is still the same. If it is, move the offset to %[4]d; %s",
			l.view.Name, s.Name, s.Jump.To, reached, remedy)
	}
	return nil
}

func (l *Ledger) upserts() bool { return !schema.NeedsUpgrade(l.view.Table) }

// jumpTo notes that the stream is now read from a number. Below the watermark, the watermark goes back to the first that is unread.
func (st *State) jumpTo(to uint64, upserts bool) {
	if reached := max(st.Watermark, st.End); to > reached {
		if n := len(st.Unread); n > 0 && st.Unread[n-1][0] == reached {
			st.Unread = st.Unread[:n-1] // Nothing was stored after the last jump.
		}
		st.Unread = append(st.Unread, unread{reached, to})
		return
	}
	i := slices.IndexFunc(st.Unread, func(run unread) bool { return run[1] > to })
	if i < 0 {
		return
	}
	watermark := min(st.Watermark, max(to, st.Unread[i][0]))
	if upserts {
		// The later changes are applied again only if an unread one turns out to be this table's. See redo.go.
		st.Unlisted = st.End
	}
	from := watermark
	for _, run := range st.Unread[i:] {
		st.above.AddRange(from, min(run[0], st.Watermark))
		from = max(from, run[1])
	}
	st.above.AddRange(from, st.Watermark)
	st.Watermark = watermark
}

// offered updates the list for a delta that is about to be added.
func (st *State) offered(s *change.Stream, added *delta) {
	if st.End == 0 && s.Movable {
		st.Unread = nil
		if added.watermark > 0 {
			st.Unread = []unread{{0, added.watermark}}
		}
		return
	}
	// A delta that reaches into a run shows that reading has come this far since the jump.
	if !slices.ContainsFunc(st.Unread, func(run unread) bool { return added.numbers.Minimum() < run[1] }) {
		return
	}
	from, to := s.Jump.To, added.numbers.Maximum()+1
	var left []unread
	for _, run := range st.Unread {
		left = append(left, unread{run[0], min(run[1], from)}, unread{max(run[0], to), run[1]})
	}
	st.Unread = slices.DeleteFunc(left, func(run unread) bool { return run[0] >= run[1] })
}
