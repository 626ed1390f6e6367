package feed

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

func TestAnUpdateBringsItsOldRowWhereThatIsNeededAndTakesTheSameNumbers(t *testing.T) {
	const (
		update    = `orders 0 update {"id":1,"n":2}`
		oldRow    = `orders 0 update_before {"id":1,"n":1}`
		delete1   = `orders 1 delete {"id":1,"n":2}`
		insertAt1 = `orders 1 insert {"id": 2,"n":2}`
		insertAt2 = `orders 2 insert {"id": 2,"n":2}`
	)
	for name, c := range map[string]struct {
		append, pack bool
		audit        Audit
		want         []string
	}{
		"upsert, packed":      {pack: true, want: []string{update, delete1, insertAt2}},
		"upsert, single rows": {want: []string{oldRow, update, delete1, insertAt2}},
		"append":              {append: true, want: []string{update, `orders 1 update {"id": 2,"n":2}`}},
		"audit":               {append: true, audit: Audit{Enabled: true}, want: []string{update, delete1, insertAt1}},
		"audit with old rows": {append: true, pack: true, audit: Audit{true, true}, want: []string{oldRow, update, delete1, insertAt1}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				w.opened.Append = c.append
				p, _ := w.start(t, w, func(f *Feed) { f.Pack, f.Audit = c.pack, c.audit })
				first := change.Change{Shape: orders, Op: change.Update, Row: []byte(`{"id":1,"n":2}`)}
				if p.announce(orders).OldRows {
					first.Before, first.KeyKept = []byte(`{"id":1,"n":1}`), true
				}
				require.NoError(t, p.Emit(t.Context(), first))
				second := change.Change{Shape: orders, Op: change.Update, Row: []byte("{\"id\":\n2,\"n\":2}"), Before: first.Row}
				require.NoError(t, p.Emit(t.Context(), second))
				require.Equal(t, c.want, describe(p.next()))
				p.shutDown()
			})
		})
	}
}
