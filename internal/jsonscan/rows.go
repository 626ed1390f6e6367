package jsonscan

import (
	"bytes"
	"errors"
	"fmt"
)

// A row takes some hundred bytes of memory, however short it is. So a message may have manyRows rows, or more only
// if it has ShortRow bytes for each.
const (
	manyRows = 1 << 20
	ShortRow = 32
)

var errFull = errors.New("no room for more rows")

var byteOrderMark = []byte("\xef\xbb\xbf")

// Rows appends to dst the rows of a message: one value, JSON Lines, values spread over several lines,
// or an array. A line that is not JSON is returned as a row, for its reader to refuse, so that it does
// not take the following lines with it.
func Rows(dst [][]byte, message []byte) ([][]byte, error) {
	most := max(manyRows, len(message)/ShortRow)
	limit := len(dst) + most
	b := bytes.TrimSpace(bytes.TrimPrefix(message, byteOrderMark))
	for len(b) > 0 && len(dst) <= limit {
		line, rest, _ := bytes.Cut(b, []byte{'\n'})
		// An object that fills its line needs no scan here. Anything else may go on over more lines.
		if row := bytes.TrimSpace(line); isWhole(row) && !continues(rest) {
			dst = append(dst, row)
			b = skipBlank(rest)
			continue
		}
		for after := len(rest); len(b) > after && len(dst) <= limit; {
			n, err := End(b, 0)
			if err != nil || b[0] != '{' && b[0] != '[' {
				n = len(b) - after
			}
			dst = appendRow(dst, bytes.TrimSpace(b[:n]), limit)
			b = skipBlank(b[n:])
		}
	}
	if len(dst) > limit {
		return nil, fmt.Errorf("the message has more than %d rows, the limit for one of its size; send them in several messages, or as JSON Lines through dlc_lines", most)
	}
	return dst, nil
}

// isWhole reports whether a line looks like one object. A carriage return within it is an old Mac's line end.
func isWhole(line []byte) bool {
	return len(line) >= 2 && line[0] == '{' && line[len(line)-1] == '}' && bytes.IndexByte(line, '\r') < 0
}

// skipBlank passes over white space, and over the byte order mark of a file that was joined to another.
func skipBlank(b []byte) []byte {
	b = bytes.TrimPrefix(b[Space(b, 0):], byteOrderMark)
	return b[Space(b, 0):]
}

// continues reports whether the next line carries on a value instead of starting one.
func continues(rest []byte) bool {
	i := Space(rest, 0)
	return i < len(rest) && (rest[i] == ',' || rest[i] == '}' || rest[i] == ']')
}

// appendRow adds a row or an array of them, and stops once it is past the limit.
func appendRow(dst [][]byte, row []byte, limit int) [][]byte {
	if len(row) == 0 {
		return dst
	}
	if row[0] == '[' {
		all := dst
		err := Elements(row, func(value []byte) error {
			all = append(all, value)
			if len(all) > limit {
				return errFull
			}
			return nil
		})
		if err == nil || errors.Is(err, errFull) {
			return all
		}
	}
	return append(dst, row)
}
