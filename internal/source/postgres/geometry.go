package postgres

import (
	"encoding/binary"
	"encoding/hex"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

// The flags that PostGIS's extended WKB sets in a geometry's type.
const (
	ewkbZ    = 1 << 31
	ewkbM    = 1 << 30
	ewkbSRID = 1 << 29
)

// parseGeometry turns PostGIS's extended WKB, in hexadecimal, into ISO WKB, which has no SRID.
func parseGeometry(row typed.Row, text []byte) typed.Row {
	ewkb, err := hex.AppendDecode(nil, text)
	r := wkbRewriter{in: ewkb, bad: err != nil}
	r.geometry()
	if r.bad || len(r.in) > 0 {
		return row.Text(text)
	}
	return row.Binary(r.out)
}

type wkbRewriter struct {
	in, out []byte
	bad     bool
}

// take returns zeros, and marks the input as bad, when it ends too soon.
func (r *wkbRewriter) take(n int) []byte {
	if n > len(r.in) {
		r.in, r.bad = nil, true
		return make([]byte, 4)
	}
	taken := r.in[:n]
	r.in = r.in[n:]
	return taken
}

func (r *wkbRewriter) geometry() {
	var order binary.ByteOrder = binary.BigEndian
	if r.take(1)[0] == 1 {
		order = binary.LittleEndian
	}
	flags := order.Uint32(r.take(4))
	if flags&ewkbSRID != 0 {
		r.take(4)
	}
	kind := flags &^ (ewkbZ | ewkbM | ewkbSRID)
	iso, point := kind, 16
	if flags&ewkbZ != 0 {
		iso, point = iso+1000, point+8
	}
	if flags&ewkbM != 0 {
		iso, point = iso+2000, point+8
	}
	head := [5]byte{}
	if order == binary.LittleEndian {
		head[0] = 1
	}
	order.PutUint32(head[1:], iso)
	r.out = append(r.out, head[:]...)

	count := func() int {
		n := r.take(4)
		r.out = append(r.out, n...)
		return int(order.Uint32(n))
	}
	points := func(n int) { r.out = append(r.out, r.take(n*point)...) }
	switch kind {
	case 1: // Point
		points(1)
	case 2, 8: // LineString, CircularString
		points(count())
	case 3, 17: // Polygon, Triangle
		for n := count(); n > 0 && !r.bad; n-- {
			points(count())
		}
	default:
		for n := count(); n > 0 && !r.bad; n-- {
			r.geometry()
		}
	}
}
