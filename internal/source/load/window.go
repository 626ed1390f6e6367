package load

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// maxChanged bounds the keys that one window remembers.
const maxChanged = 2 << 20

// Windows is the open windows of one table. The zero value has none. Its owner guards it and them with one lock.
//
// A window tells which rows of a snapshot have been overtaken by the log:
//
//  1. The window opens, and then the snapshot is taken, so that it has every change that was sent before.
//  2. A key that the log changes from then on is noted. The lake has that change's value or is about to.
//  3. The snapshot's row for such a key may be older, and is dropped. Any other row is current, or else newer than
//     the log, which will then bring the same value again.
type Windows struct{ open []*Window }

// Window is the keys that the log has changed since it opened.
type Window struct {
	owner *Windows
	keys  keyer
	// changed is nil once the window is closed.
	changed map[string]struct{}
}

// Open opens a window on rows that the given columns identify.
func (ws *Windows) Open(key []string) *Window {
	w := &Window{owner: ws, keys: keyer{columns: key}, changed: map[string]struct{}{}}
	ws.open = append(ws.open, w)
	return w
}

// Note tells the open windows of a logged change.
func (ws *Windows) Note(c change.Change) {
	for _, w := range slices.Backward(ws.open) {
		w.changed[string(w.keys.of(c.Shape, c.Row, c.Typed))] = struct{}{}
		if c.Before != nil && !c.KeyKept {
			w.changed[string(w.keys.of(c.Shape, c.Before, c.Typed))] = struct{}{}
		}
		if len(w.changed) > maxChanged {
			w.Close()
		}
	}
}

// CloseAll makes every window stale.
func (ws *Windows) CloseAll() {
	for _, w := range ws.open {
		w.changed = nil
	}
	ws.open = nil
}

// Close makes the window stale. It may be called again.
func (w *Window) Close() {
	w.changed = nil
	w.owner.open = slices.DeleteFunc(w.owner.open, func(open *Window) bool { return open == w })
}

// Stale reports whether the window has stopped noting changes.
func (w *Window) Stale() bool { return w.changed == nil }

// Changed reports whether the log has changed the key of a change's Row.
func (w *Window) Changed(c change.Change) bool {
	if len(w.changed) == 0 {
		return false
	}
	_, changed := w.changed[string(w.keys.of(c.Shape, c.Row, c.Typed))]
	return changed
}

// Filter removes from a block, in place, the rows whose keys have changed. It returns the rest, and how many it removed.
func (w *Window) Filter(shape *change.Shape, block typed.Block) (kept typed.Block, removed int) {
	if len(w.changed) == 0 {
		return block, 0
	}
	kept = block[:0]
	for row := range block.Rows() {
		if w.Changed(change.Change{Shape: shape, Row: row, Typed: true}) {
			removed++
		} else {
			kept = kept.Append(row)
		}
	}
	return kept, removed
}

// keyer spells a row's key, in the same way whether the row is typed or JSON.
type keyer struct {
	columns []string
	shape   *change.Shape
	// types has the type of each of the columns in shape, and places the index among them of each field up to the last
	// of theirs, or -1.
	types  []iceberg.Type
	places []int
	// values holds the JSON of each of the columns, and key is the result.
	values [][]byte
	key    []byte
}

func (k *keyer) bind(shape *change.Shape) {
	k.shape = shape
	k.types = make([]iceberg.Type, len(k.columns))
	k.values = make([][]byte, len(k.columns))
	k.places = nil
	end := 0
	for i, field := range shape.Fields {
		place := slices.Index(k.columns, field.Name)
		k.places = append(k.places, place)
		if place >= 0 {
			k.types[place], end = field.Type, i+1
		}
	}
	k.places = k.places[:end]
}

// of returns a row's key, which is valid until the next call.
func (k *keyer) of(shape *change.Shape, row []byte, isTyped bool) []byte {
	if shape != k.shape {
		k.bind(shape)
	}
	for i := range k.values {
		k.values[i] = k.values[i][:0]
	}
	if isTyped {
		k.readTyped(row)
	} else {
		k.readJSON(row)
	}
	k.key = k.key[:0]
	for i, value := range k.values {
		k.key = append(appendPlain(k.key, value, k.types[i]), '\n')
	}
	return k.key
}

func (k *keyer) readTyped(row typed.Row) {
	for _, place := range k.places {
		var value typed.Value
		value, row = row.Next()
		if place >= 0 {
			k.values[place] = value.AppendJSON(k.values[place])
		}
	}
}

func (k *keyer) readJSON(row []byte) {
	// A row that is not JSON has no key to overtake, and the output refuses it.
	_ = jsonscan.Members(row, func(name, value []byte) error {
		if place := slices.Index(k.columns, string(name)); place >= 0 {
			k.values[place] = append(k.values[place], value...)
		}
		return nil
	})
}

// appendPlain appends a JSON value in a spelling that all equal values of its type share.
func appendPlain(dst, value []byte, of iceberg.Type) []byte {
	switch of.(type) {
	case iceberg.Float32Type, iceberg.Float64Type:
		if number, err := strconv.ParseFloat(string(value), 64); err == nil {
			return strconv.AppendFloat(dst, number, 'g', -1, 64)
		}
	case iceberg.Int32Type, iceberg.Int64Type:
		return append(dst, bytes.Trim(value, `"`)...)
	case iceberg.DecimalType, iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType:
		value = bytes.Trim(value, `"Z`)
		if bytes.IndexByte(value, '.') >= 0 {
			value = bytes.TrimSuffix(bytes.TrimRight(value, "0"), []byte("."))
		}
		return append(dst, value...)
	}
	if bytes.IndexByte(value, '\\') >= 0 {
		if text, err := jsonscan.Text(value); err == nil {
			return jsonscan.Quote(dst, text)
		}
	}
	return append(dst, value...)
}
