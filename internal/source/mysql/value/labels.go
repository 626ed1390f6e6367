package value

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// labels gives the text of an ENUM's or a SET's members.
type labels struct {
	env    Env
	column sqlddl.Column
	text   []string
	// unsure marks the labels in which a "?" may stand for a character that SHOW CREATE TABLE cannot print.
	unsure []bool
	// unconverted says that the labels may have characters which the column's character set lacks.
	unconverted bool
}

func (l *labels) append(dst []byte, i int) ([]byte, error) {
	if i >= len(l.text) {
		return nil, fmt.Errorf("%w: it has no member %d", ErrMismatch, i+1)
	}
	if l.unconverted {
		if err := l.env.Charsets.convert(l.text, l.column.Charset); err != nil {
			return nil, err
		}
		l.unconverted = false
	}
	if l.unsure[i] {
		member := uint64(i + 1)
		if l.column.Type == "set" {
			member = 1 << i
		}
		label, err := l.env.Label(l.column, member)
		if err != nil {
			return nil, err
		}
		l.text[i], l.unsure[i] = cmp.Or(label, l.text[i]), false
	}
	return append(dst, l.text[i]...), nil
}

func (env Env) labelEncoder(c sqlddl.Column) encodeFunc {
	l := &labels{env: env, column: c, text: slices.Clone(c.Labels), unsure: make([]bool, len(c.Labels))}
	wide := slices.Contains([]string{"utf8mb4", "utf16", "utf16le", "utf32", "gb18030", "binary"}, c.Charset)
	for i, label := range c.Labels {
		l.unsure[i] = wide && strings.Contains(label, "?")
		l.unconverted = l.unconverted || !c.SurelyHolds(label)
	}
	var text []byte
	isSet := c.Type == "set"
	return func(row typed.Row, value []byte) (_ typed.Row, err error) {
		text = text[:0]
		n := mysql.FixedLengthInt(value)
		if !isSet && n > 0 { // 0 is the empty string that stands for a value that was not a member.
			text, err = l.append(text, int(n-1))
		}
		for ; isSet && n != 0 && err == nil; n &= n - 1 {
			if len(text) > 0 {
				text = append(text, ',')
			}
			text, err = l.append(text, bits.TrailingZeros64(n))
		}
		return row.Text(text), err
	}
}
