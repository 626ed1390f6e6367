package postgres

import (
	"hash/maphash"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// maxTaken bounds how many keys of one transaction are remembered.
const maxTaken = 1 << 20

var keySeed = maphash.MakeSeed()

// mayDefer reports whether, under def, two rows of a table may hold one key of the lake table for a time.
func (c *catalog) mayDefer(oid uint32, def *definition) bool {
	b := c.bindings[oid]
	if !def.Deferrable || b.handling.Append {
		return false
	}
	columns := c.state.Tables[oid].columns()
	outside := func(num int) bool {
		return !slices.ContainsFunc(b.key, func(i int) bool { return columns[i].Num == num })
	}
	// The table's own key is never deferred.
	return len(def.Key) == 0 || slices.ContainsFunc(def.Key, outside)
}

// sharedUnseen reports whether a table must be loaded again because its rows may have shared a key. The log has
// been read up to def with no look for such rows.
func (c *catalog) sharedUnseen(oid uint32, def *definition) bool {
	known := c.state.Tables[oid].Known
	if c.bindings[oid].handling.Append || c.mayDefer(oid, known) {
		return false
	}
	return c.mayDefer(oid, def) || keyWasLifted(known, def)
}

// keyWasLifted reports whether the primary key was dropped and added again. A change to the type of one of its
// columns also makes it anew, but leaves no time between.
func keyWasLifted(before, now *definition) bool {
	if before.PrimaryKey == 0 || now.PrimaryKey == 0 || before.PrimaryKey == now.PrimaryKey || !slices.Equal(before.Key, now.Key) {
		return false
	}
	return !slices.ContainsFunc(now.Key, func(num int) bool {
		was, _ := byNum(before.Columns, num)
		is, _ := byNum(now.Columns, num)
		return was.Altered != is.Altered
	})
}

// sharesKey reports whether a change may take a key from one row while another holds it too.
//
// A deferrable constraint lets two rows share a key until the transaction ends, as in SET id = id + 1.
// The lake has one row for each key, so removing the first would remove the second.
func (d *decoder) sharesKey(oid uint32, op change.Op, keyChanged bool, old, values [][]byte) bool {
	b := d.bindings[oid]
	if !d.mayDefer(oid, d.state.Tables[oid].Known) {
		return false
	}
	hash := func(row [][]byte) uint64 {
		d.key = appendKey(d.key[:0], oid, b.key, row)
		return maphash.Bytes(keySeed, d.key)
	}
	full := len(d.taken) == maxTaken
	if op == change.Delete || keyChanged {
		if _, taken := d.taken[hash(old)]; taken || full {
			return true
		}
	}
	if (op == change.Insert || keyChanged) && !full {
		if d.taken == nil {
			d.taken = map[uint64]struct{}{}
		}
		d.taken[hash(values)] = struct{}{}
	}
	return false
}
