package format

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// canalDialect is what the programs that write Canal's format do in different ways.
type canalDialect struct {
	bytes       bytesReader
	enumNumbers bool
}

// fields reads `mysqlType`, which maps each column to its type as MySQL spells it.
func (d canalDialect) fields(mysqlTypes []byte) (fields []change.Field, err error) {
	if mysqlTypes == nil {
		return nil, nil
	}
	err = visitMembers(mysqlTypes, func(name, value []byte) {
		field := d.field(textOf(value))
		field.Name = string(name)
		fields = append(fields, field)
	})
	return fields, err
}

// distrustIntegers retypes an integer column as a string if none of its values in a table's first rows is a number.
// That happens when Canal's copy of the table's definition is out of date.
func distrustIntegers(fields []change.Field, rows [][]byte) {
	values := map[string][][]byte{}
	for _, row := range rows {
		_ = visitMembers(row, func(name, value []byte) {
			if text := bytesOf(value); len(text) > 0 {
				values[string(name)] = append(values[string(name)], text)
			}
		})
	}
	for i, f := range fields {
		kind := vector.KindOf(f.Type)
		onlyText := len(values[f.Name]) > 0 && !slices.ContainsFunc(values[f.Name], isNumber)
		if onlyText && (kind == vector.Int || kind == vector.Long) {
			fields[i] = change.Field{Name: f.Name, Type: types.String}
		}
	}
}

// field gives a column the type that dlc_mysql_cdc would. Every value comes as text, so a string
// column holds one of a type that is not known.
func (d canalDialect) field(mysqlType string) change.Field {
	c, known := parseMySQLType(mysqlType)
	if !known {
		return change.Field{Type: types.String}
	}
	sized := strings.Contains(mysqlType, "(")
	// Some producers leave out every type's arguments, so MySQL's defaults for them cannot be assumed.
	switch {
	case sized:
	case c.Type == "decimal":
		return change.Field{Type: types.String, SourceType: c.Type}
	case c.Type == "binary":
		c.Size = 0
	case c.Type == "bit":
		c.Size = 64
	}
	field := change.Field{Type: c.LakeType(), SourceType: c.Type}
	switch {
	case c.Type == "binary":
		field.Rewrite = d.bytes.padded(c.Size)
	case c.IsBytes(), c.Type == "vector":
		field.Rewrite = d.bytes.padded(0)
	case c.Type == "geometry":
		field.Rewrite = d.bytes.geometry()
	case c.Type == "enum" && sized:
		field.Rewrite = enumLabel(c.Labels)
	case c.Type == "set" && sized:
		field.Rewrite = setLabels(c.Labels)
	case (c.Type == "enum" || c.Type == "set") && !d.enumNumbers:
		field.Rewrite = labelsOnly
	}
	return field
}

func parseMySQLType(text string) (c sqlddl.Column, known bool) {
	create, ok := sqlddl.Parse("CREATE TABLE t (c "+text+")", sqlddl.Session{}).(*sqlddl.CreateTable)
	if !ok {
		return c, false
	}
	table, err := create.Table("utf8mb4")
	if err != nil {
		return c, false
	}
	return table.Columns[0], true
}

var errNoLabels = errors.New("it may be the number of an ENUM's or SET's label, and `mysqlType` lists no labels: " +
	"have the producer list them (in TiCDC, content-compatible=true), or set `format_options.keep_enum_numbers: true` to store the number")

// labelsOnly refuses the numbers of a column whose labels are not known.
func labelsOnly(_, value []byte) ([]byte, error) {
	if _, isNumber := labelNumber(value); isNumber {
		return nil, errNoLabels
	}
	return value, nil
}

func labelNumber(value []byte) (n uint64, ok bool) {
	if signed, err := strconv.ParseInt(textOf(value), 10, 64); err == nil {
		return uint64(signed), true // Java has the 64th bit as a sign.
	}
	n, err := strconv.ParseUint(textOf(value), 10, 64)
	return n, err == nil
}

// numbered returns a rewrite of the numbers that stand for labels. A label passes as it is.
func numbered(labels []string, spell func(n uint64) (text []byte, ok bool)) change.Rewrite {
	return func(buf, value []byte) ([]byte, error) {
		n, isNumber := labelNumber(value)
		if !isNumber {
			return value, nil
		}
		text, ok := spell(n)
		if !ok {
			return nil, fmt.Errorf("`mysqlType` lists only %d labels; have Canal refresh its table metadata", len(labels))
		}
		return jsonscan.Quote(buf, text), nil
	}
}

// enumLabel reads an ENUM's ordinal. Zero is the empty string that MySQL stores for a value it does not know.
func enumLabel(labels []string) change.Rewrite {
	return numbered(labels, func(n uint64) ([]byte, bool) {
		if n == 0 || n > uint64(len(labels)) {
			return nil, n == 0
		}
		return []byte(labels[n-1]), true
	})
}

func setLabels(labels []string) change.Rewrite {
	return numbered(labels, func(mask uint64) (text []byte, ok bool) {
		for i, label := range labels {
			if mask>>i&1 == 1 {
				text = append(append(text, label...), ',')
			}
		}
		return bytes.TrimSuffix(text, []byte{','}), bits.Len64(mask) <= len(labels)
	})
}
