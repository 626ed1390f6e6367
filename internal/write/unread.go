package write

import (
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
)

// A table's floor can pass numbers that it was never offered: those before its first change, and those that a Kafka
// group's offsets are moved over. It lists them, so that it does not take them for a replay if the offsets are moved back.

// unread is a run of such numbers, from the first up to the second.
type unread [2]uint64

// checkJump refuses a jump that nobody has asked for, if the table may lack changes by it or get some twice.
func (l *ledger) checkJump(h *held, s *change.Stream) error {
	const remedy = "to go on regardless, set `on_gap: continue` on the input"
	if !h.Stored || l.view.Properties[deadLettersProperty] != "" {
		return nil
	}
	reached := max(h.Watermark, h.End)
	sameNumbers := h.Generation == s.Generation || s.Jump.Unidentified
	switch {
	case s.Jump.Unasked && s.Jump.To > 0 && (s.Jump.To > reached || !sameNumbers):
		return fault.Refuse("table %s may lack records of partition %s: the group's offset was lost, and reading went on from offset %d. "+
			"If the topic has earlier records, move the group's offsets back to them; %s", l.view.Name, s.Name, s.Jump.To, remedy)
	case s.Jump.Unidentified && h.Generation != s.Generation && s.Jump.To < reached && !l.upserts():
		return fault.Refuse("table %s may hold already the records of partition %s from offset %d up to %d: the group's offset was moved or lost, "+
			"and these brokers do not say whether the topic is still the same. If it is, move the offset to %[4]d; %s",
			l.view.Name, s.Name, s.Jump.To, reached, remedy)
	}
	return nil
}

func (l *ledger) upserts() bool { return !schema.NeedsUpgrade(l.view.Table) }

// jumpTo notes that the stream is now read from a number. Below the floor, the floor goes back to the first that is unread.
func (h *held) jumpTo(to uint64, upserts bool) {
	if reached := max(h.Watermark, h.End); to > reached {
		if n := len(h.Unread); n > 0 && h.Unread[n-1][0] == reached {
			h.Unread = h.Unread[:n-1] // Nothing was stored after the last jump.
		}
		h.Unread = append(h.Unread, unread{reached, to})
		return
	}
	i := slices.IndexFunc(h.Unread, func(run unread) bool { return run[1] > to })
	if i < 0 {
		return
	}
	floor := min(h.Watermark, max(to, h.Unread[i][0]))
	if upserts {
		// The later changes are applied again only if an unread one turns out to be this table's. See replay.go.
		h.Unlisted = h.End
	}
	from := floor
	for _, run := range h.Unread[i:] {
		h.above.AddRange(from, min(run[0], h.Watermark))
		from = max(from, run[1])
	}
	h.above.AddRange(from, h.Watermark)
	h.Watermark = floor
}

// offered updates the list for a claim that is about to be added.
func (h *held) offered(s *change.Stream, c *claim) {
	if h.End == 0 && s.Movable {
		h.Unread = nil
		if c.floor > 0 {
			h.Unread = []unread{{0, c.floor}}
		}
		return
	}
	// A claim that reaches into a run shows that reading has come this far since the jump.
	if !slices.ContainsFunc(h.Unread, func(run unread) bool { return c.numbers.Minimum() < run[1] }) {
		return
	}
	from, to := s.Jump.To, c.numbers.Maximum()+1
	var left []unread
	for _, run := range h.Unread {
		left = append(left, unread{run[0], min(run[1], from)}, unread{max(run[0], to), run[1]})
	}
	h.Unread = slices.DeleteFunc(left, func(run unread) bool { return run[0] >= run[1] })
}
