package server

// Values is one row, cut into its columns' values. It holds offsets and not slices, which would cost the garbage
// collector's write barrier for each value.
type Values struct {
	Data  []byte
	Spans []Span
}

// Span is where a value lies in its row.
type Span struct{ Start, End int }

// Null is the span of NULL.
var Null = Span{Start: -1}

// At returns a column's value, which is nil only for NULL.
func (v *Values) At(column int) []byte {
	span := v.Spans[column]
	if span.Start < 0 {
		return nil
	}
	return v.Data[span.Start:span.End]
}
