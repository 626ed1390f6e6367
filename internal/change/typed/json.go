package typed

import (
	"bytes"
	"encoding/base64"
	"math"
	"runtime"
	"strconv"
	"sync"
	"time"
	"weak"

	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// Printer prints the rows of one shape as JSON objects. It is safe for concurrent use.
type Printer struct {
	// labels holds each field's quoted name and the colon after it.
	labels []string
}

// NewPrinter returns the printer of a shape's rows.
func NewPrinter(shape *change.Shape) Printer {
	labels := make([]string, len(shape.Fields))
	for i, field := range shape.Fields {
		labels[i] = string(jsonscan.Quote(nil, field.Name)) + ":"
	}
	return Printer{labels}
}

// printers maps a weak pointer to each shape that is still in use to its Printer.
var printers sync.Map

// PrinterOf is NewPrinter for a caller that has nowhere to keep the printer.
func PrinterOf(shape *change.Shape) Printer {
	key := weak.Make(shape)
	printer, known := printers.Load(key)
	if !known {
		printer, known = printers.LoadOrStore(key, NewPrinter(shape))
	}
	if !known {
		runtime.AddCleanup(shape, printers.Delete, any(key))
	}
	return printer.(Printer)
}

// AsJSON returns a change with its rows as JSON.
func AsJSON(c change.Change) change.Change {
	if !c.Typed {
		return c
	}
	printer := PrinterOf(c.Shape)
	c.Typed = false
	c.Row = printer.Append(nil, c.Row)
	if c.Before != nil {
		c.Before = printer.Append(nil, c.Before)
	}
	return c
}

// Lines returns a block's rows as JSON Lines.
func (p Printer) Lines(block Block) (lines []byte) {
	for row := range block.Rows() {
		lines = append(p.Append(lines, row), '\n')
	}
	return lines
}

// Append appends a row as a JSON object on one line. Absent columns are left out.
func (p Printer) Append(dst []byte, row Row) []byte {
	dst = append(dst, '{')
	empty := len(dst)
	for i := 0; len(row) > 0; i++ {
		var value Value
		value, row = row.Next()
		if value.Kind() == Absent {
			continue
		}
		if len(dst) > empty {
			dst = append(dst, ',')
		}
		dst = append(dst, p.labels[i]...)
		dst = value.AppendJSON(dst)
	}
	return append(dst, '}')
}

// AppendJSON appends the value in the canonical spelling that change.Rewrite lists.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.Kind() {
	case Null, Absent:
		return append(dst, "null"...)
	case Unchanged:
		return append(dst, change.Unchanged...)
	case False, True:
		return strconv.AppendBool(dst, v.Kind() == True)
	case Int:
		return strconv.AppendInt(dst, v.Number(), 10)
	case Float32:
		return appendFloat(dst, float64(math.Float32frombits(uint32(v.Number()))), 32, v.Style())
	case Float64:
		return appendFloat(dst, math.Float64frombits(uint64(v.Number())), 64, v.Style())
	case Text:
		if string(v.Bytes()) == change.Unchanged[1:len(change.Unchanged)-1] {
			return append(dst, change.UnchangedText...)
		}
		return jsonscan.Quote(dst, v.Bytes())
	case JSON:
		return append(dst, v.Bytes()...)
	}
	return append(v.appendUnquoted(append(dst, '"')), '"')
}

// appendUnquoted appends a value whose JSON is a string that needs no escapes.
func (v Value) appendUnquoted(dst []byte) []byte {
	const microsInDay = 24 * 60 * 60 * 1e6
	switch v.Kind() {
	case Binary:
		return base64.StdEncoding.AppendEncode(dst, v.Bytes())
	case UUID:
		return append(dst, uuid.UUID(v.Bytes()).String()...)
	case Decimal:
		return appendDecimal(dst, v.Number(), int(v.Style()))
	case Date:
		return time.UnixMicro(v.Number()*microsInDay).UTC().AppendFormat(dst, time.DateOnly)
	}
	at := time.UnixMicro(v.Number()).UTC()
	if v.Kind() == Time {
		dst = at.AppendFormat(dst, time.TimeOnly)
	} else {
		// The library prints this layout several times as fast as any other.
		dst = bytes.TrimSuffix(at.AppendFormat(dst, time.RFC3339), []byte("Z"))
	}
	dst = appendFraction(dst, at.Nanosecond()/1000, v.Style())
	if v.Kind() == TimestampTz {
		dst = append(dst, 'Z')
	}
	return dst
}

func appendFraction(dst []byte, micros int, digits Style) []byte {
	if digits == 0 || digits == Trimmed && micros == 0 {
		return dst
	}
	// A leading 1 keeps the zeros, and the point then takes its place.
	point := len(dst)
	dst = strconv.AppendInt(dst, int64(1_000_000+micros), 10)
	dst[point] = '.'
	if digits == Trimmed {
		return bytes.TrimRight(dst, "0")
	}
	return dst[:point+1+int(digits)]
}

func appendDecimal(dst []byte, unscaled int64, scale int) []byte {
	var buffer [20]byte
	digits, negative := bytes.CutPrefix(strconv.AppendInt(buffer[:0], unscaled, 10), []byte("-"))
	if negative {
		dst = append(dst, '-')
	}
	whole := max(len(digits)-scale, 0)
	if whole == 0 {
		dst = append(dst, '0')
	}
	dst = append(dst, digits[:whole]...)
	if scale == 0 {
		return dst
	}
	dst = append(dst, '.')
	for range scale - len(digits) {
		dst = append(dst, '0')
	}
	return append(dst, digits[whole:]...)
}

func appendFloat(dst []byte, f float64, bits int, style Style) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	}
	// PostgreSQL starts to use an exponent where Go does for a float, but only at 15 digits for a double.
	if size := math.Abs(f); style == Positional && bits == 64 && size >= 1 && size < 1e15 {
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'g', -1, bits)
}
