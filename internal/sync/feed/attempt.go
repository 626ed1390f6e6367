package feed

import (
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source/spool"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
)

// attempt is one run's part in a load.
type attempt struct {
	began time.Time
	// earlier counts the rows of the attempts before, and estimate is a guess at those of them all.
	earlier, estimate int64
	// read counts the attempt's rows, and stored those of them that are acknowledged or that the log has overtaken.
	read, stored int64

	// held is the logged changes of a table that takes each row once, all of one shape. They must follow its snapshot's rows.
	held  spool.Spool[heldKind]
	shape *change.Shape
	// position is that of the last change that was held.
	position string
}

// heldKind is a held row's operation and flags. An old row and a new position are records of their own, ahead of the row.
type heldKind byte

const (
	heldBefore heldKind = 1 << (4 + iota)
	heldTyped
	heldKeyKept
	heldPosition

	heldOp = heldBefore - 1
)

func (a *attempt) hold(c change.Change) error {
	a.shape = c.Shape
	if c.Position != a.position {
		a.position = c.Position
		if err := a.held.Add(heldPosition, []byte(c.Position)); err != nil {
			return err
		}
	}
	if c.Before != nil {
		if err := a.held.Add(heldBefore, c.Before); err != nil {
			return err
		}
	}
	kind := heldKind(c.Op)
	if c.Typed {
		kind |= heldTyped
	}
	if c.KeyKept {
		kind |= heldKeyKept
	}
	return a.held.Add(kind, c.Row)
}

// release visits the held changes in order, and forgets them.
func (a *attempt) release(visit func(change.Change) error) error {
	held := a.held.Take()
	defer held.Reset()
	c := change.Change{Shape: a.shape}
	return held.Each(func(kind heldKind, record []byte) error {
		switch kind {
		case heldPosition:
			c.Position = string(record)
		case heldBefore:
			c.Before = slices.Clone(record)
		default:
			c.Op, c.Row = change.Op(kind&heldOp), record
			c.Typed, c.KeyKept = kind&heldTyped != 0, kind&heldKeyKept != 0
			err := visit(c)
			c.Before = nil
			return err
		}
		return nil
	})
}

func (a *attempt) rate(rows int64) int64 {
	return int64(float64(rows) / max(time.Since(a.began).Seconds(), 1e-3))
}

// endAttempt stops taking a table's loaded rows.
func (t *table) endAttempt() {
	t.windows.CloseAll()
	if t.attempt != nil {
		t.attempt.held.Reset()
		t.attempt = nil
	}
}

// progress returns nil unless a load is under way, or has rows that are yet to be stored.
func (t *table) progress() *status.Load {
	a := t.latest
	switch {
	case a == nil && t.hasLoad():
		return &status.Load{Rows: t.load.position.Loaded}
	case a == nil || !t.hasLoad() && (a.stored >= a.read || t.inFlight == 0):
		return nil
	}
	return &status.Load{Rows: a.earlier + a.stored, Estimate: max(a.estimate, a.earlier+a.read), Rate: a.rate(a.stored)}
}
