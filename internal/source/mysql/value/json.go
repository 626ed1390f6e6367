package value

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
)

// The types within MySQL's binary JSON.
const (
	jsonSmallObject = iota
	jsonLargeObject
	jsonSmallArray
	jsonLargeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15
)

// maxJSONDepth is above the server's own limit of 100.
const maxJSONDepth = 150

var errBadJSON = errors.New("the stored JSON document is damaged")

// jsonPrinter turns binary JSON into the very text that the server sends for it.
type jsonPrinter struct {
	server.JSONStyle
	text    []byte
	damaged bool
}

func (p *jsonPrinter) encode(row typed.Row, document []byte) (typed.Row, error) {
	if len(document) == 0 { // what a NOT NULL column holds when it was given no value
		return row.Text([]byte("null")), nil
	}
	p.text = p.text[:0]
	p.damaged = false
	p.value(document[0], document[1:], 0)
	if p.damaged {
		return nil, errBadJSON
	}
	return row.Text(p.text), nil
}

// slice returns size bytes of data from at, or nothing if the document is too short.
func (p *jsonPrinter) slice(data []byte, at, size uint64) []byte {
	if at > uint64(len(data)) || size > uint64(len(data))-at {
		p.damaged = true
		return nil
	}
	return data[at : at+size]
}

func (p *jsonPrinter) number(data []byte, at, size uint64) uint64 {
	return mysql.FixedLengthInt(p.slice(data, at, size))
}

func (p *jsonPrinter) counted(data []byte) []byte {
	size, n := binary.Uvarint(data)
	p.damaged = p.damaged || n <= 0
	return p.slice(data, uint64(max(n, 0)), size)
}

func (p *jsonPrinter) value(kind byte, data []byte, depth int) {
	switch kind {
	case jsonSmallObject, jsonLargeObject, jsonSmallArray, jsonLargeArray:
		p.container(kind, data, depth+1)
	case jsonLiteral:
		p.text = append(p.text, [...]string{"null", "true", "false"}[min(p.number(data, 0, 1), 2)]...)
	case jsonInt16:
		p.text = strconv.AppendInt(p.text, int64(int16(p.number(data, 0, 2))), 10)
	case jsonInt32:
		p.text = strconv.AppendInt(p.text, int64(int32(p.number(data, 0, 4))), 10)
	case jsonInt64:
		p.text = strconv.AppendInt(p.text, int64(p.number(data, 0, 8)), 10)
	case jsonUint16, jsonUint32, jsonUint64:
		p.text = strconv.AppendUint(p.text, p.number(data, 0, 2<<((kind-jsonUint16)/2)), 10)
	case jsonDouble:
		p.double(math.Float64frombits(p.number(data, 0, 8)))
	case jsonString:
		p.text = appendString(p.text, p.counted(data))
	case jsonOpaque:
		p.opaque(byte(p.number(data, 0, 1)), p.counted(data[min(1, len(data)):]))
	default:
		p.damaged = true
	}
}

// container prints an object or an array: a count and a size, an entry for each key, and then an entry
// for each value, which holds the value itself if it fits and otherwise its offset.
func (p *jsonPrinter) container(kind byte, data []byte, depth int) {
	width := uint64(2 << (kind & 1))
	count, keys, brackets := p.number(data, 0, width), 2*width, "[]"
	values := keys
	if kind <= jsonLargeObject {
		values, brackets = keys+count*(width+2), "{}"
	}
	end := values + count*(1+width)
	p.damaged = p.damaged || depth > maxJSONDepth
	p.text = append(p.text, brackets[0])
	for i := uint64(0); i < count && !p.damaged; i++ {
		if i > 0 {
			p.text = append(p.text, ", "...)
		}
		if kind <= jsonLargeObject {
			entry := keys + i*(width+2)
			key := p.slice(data, p.number(data, entry, width), p.number(data, entry+width, 2))
			p.text = append(appendString(p.text, key), ": "...)
		}
		entry := values + i*(1+width)
		inner, content := byte(p.number(data, entry, 1)), p.slice(data, entry+1, width)
		if inline := inner >= jsonLiteral && inner <= jsonUint16 || width == 4 && (inner == jsonInt32 || inner == jsonUint32); !inline {
			offset := mysql.FixedLengthInt(content)
			p.damaged = p.damaged || offset < end
			content = p.slice(data, offset, uint64(len(data))-offset)
		}
		p.value(inner, content, depth)
	}
	p.text = append(p.text, brackets[1])
}

// double prints the shortest digits, with an exponent only when the point would lie far from them.
func (p *jsonPrinter) double(f float64) {
	const farthestPoint = 15
	var buffer [32]byte
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], f, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(power))
	_, decimals, _ := bytes.Cut(mantissa, []byte("."))
	if exponent < -farthestPoint || exponent >= farthestPoint && len(decimals) <= exponent {
		p.text = strconv.AppendInt(append(append(p.text, mantissa...), 'e'), int64(exponent), 10)
		return
	}
	p.text = strconv.AppendFloat(p.text, f, 'f', -1, 64)
	if len(decimals) <= exponent && !p.WholeDoubles {
		p.text = append(p.text, ".0"...)
	}
}

// opaque prints a value of an SQL type that JSON lacks.
func (p *jsonPrinter) opaque(sqlType byte, data []byte) {
	switch sqlType {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		precision, scale := int(p.number(data, 0, 1)), int(p.number(data, 1, 1))
		p.damaged = p.damaged || precision == 0 || scale > precision
		if p.damaged {
			return
		}
		if digits := p.slice(data, 2, uint64(binlog.DecimalBytes(precision-scale)+binlog.DecimalBytes(scale))); digits != nil {
			p.text = appendDecimal(p.text, digits, precision, scale)
		}
	case mysql.MYSQL_TYPE_TIME:
		m := unpackTime(int64(p.number(data, 0, 8)))
		p.text = append(m.appendTime(append(p.text, '"'), 6), '"')
	case mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		m := unpack(int64(p.number(data, 0, 8)))
		p.text = m.appendDate(append(p.text, '"'))
		if sqlType != mysql.MYSQL_TYPE_DATE {
			p.text = m.appendTime(append(p.text, ' '), 6)
		}
		p.text = append(p.text, '"')
	default:
		if sqlType == mysql.MYSQL_TYPE_VAR_STRING && !p.OpaqueText {
			p.text = appendString(p.text, data)
			return
		}
		const bytesPerLine = 57
		p.text = fmt.Appendf(p.text, `"base64:type%d:`, sqlType)
		for len(data) > bytesPerLine {
			p.text = append(base64.StdEncoding.AppendEncode(p.text, data[:bytesPerLine]), `\n`...)
			data = data[bytesPerLine:]
		}
		p.text = append(base64.StdEncoding.AppendEncode(p.text, data), '"')
	}
}

// escapeOf gives the letter after the backslash for each byte that JSON text cannot hold bare.
var escapeOf = func() (table [256]byte) {
	for c := range 0x20 {
		table[c] = 'u'
	}
	table['"'], table['\\'], table['\b'], table['\f'], table['\n'], table['\r'], table['\t'] = '"', '\\', 'b', 'f', 'n', 'r', 't'
	return table
}()

// appendString quotes as the server does within a document.
func appendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	start := 0
	for i, c := range text {
		letter := escapeOf[c]
		if letter == 0 {
			continue
		}
		dst = append(append(dst, text[start:i]...), '\\', letter)
		start = i + 1
		if letter == 'u' {
			dst = append(dst, '0', '0', '0'+c>>4, "0123456789abcdef"[c&15])
		}
	}
	return append(append(dst, text[start:]...), '"')
}
