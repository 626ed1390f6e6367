package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// Column is an entry of `columns`. Ids within its type mean nothing.
type Column struct {
	Name     string
	Type     iceberg.Type
	Required bool
	// Precision is the n of TIME(n) or TIMESTAMP(n), or -1.
	Precision int
}

var types = iceberg.PrimitiveTypes

// plainTypes lists the types whose arguments, if any, make no difference.
var plainTypes = map[string]iceberg.Type{
	"char": types.String, "varchar": types.String, "string": types.String, "text": types.String,
	"json": types.String, "enum": types.String, "set": types.String,
	"boolean": types.Bool, "bool": types.Bool,
	"varbinary": types.Binary, "bytes": types.Binary, "geometry": types.Binary,
	"tinyint": types.Int32, "smallint": types.Int32, "mediumint": types.Int32, "int": types.Int32, "integer": types.Int32,
	"bigint": types.Int64, "long": types.Int64,
	"float": types.Float32, "real": types.Float32, "double": types.Float64,
	"date": types.Date, "uuid": types.UUID,
}

var timeTypes = map[string]iceberg.Type{
	"time": types.Time, "timestamp": types.Timestamp, "timestamp_ntz": types.Timestamp, "datetime": types.Timestamp,
	"timestamp_ltz": types.TimestampTz, "timestamptz": types.TimestampTz,
}

// IsTypeName reports whether a lower-case word names a type that needs no arguments.
func IsTypeName(name string) bool { return plainTypes[name] != nil || timeTypes[name] != nil }

var typeToken = regexp.MustCompile("`(?:[^`]|``)*`|'(?:[^']|'')*'|[\\pL\\pN_$]+|\\S")

// ParseColumn reads a type in SQL's spelling or Iceberg's, in any letter case.
func ParseColumn(name, text string) (Column, error) {
	p := &typeParser{tokens: typeToken.FindAllString(text, -1)}
	c, err := p.column(0)
	if err == nil && len(p.tokens) > 0 {
		err = fmt.Errorf("%q is unexpected", p.tokens[0])
	}
	if err != nil {
		return c, fmt.Errorf("column %q cannot have the type %q: %w", name, text, err)
	}
	c.Name = name
	return c, nil
}

type typeParser struct{ tokens []string }

func (p *typeParser) next() string {
	if len(p.tokens) == 0 {
		return ""
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	return token
}

// take consumes the given words if they come next.
func (p *typeParser) take(words ...string) bool {
	for i, word := range words {
		if i >= len(p.tokens) || !strings.EqualFold(p.tokens[i], word) {
			return false
		}
	}
	p.tokens = p.tokens[len(words):]
	return true
}

func (p *typeParser) column(depth int) (c Column, err error) {
	c.Precision = -1
	switch name := strings.ToLower(p.next()); {
	case depth > jsonscan.MaxDepth:
		err = fmt.Errorf("it is nested deeper than the limit of %d", jsonscan.MaxDepth)
	case name == "array" || name == "list" || name == "multiset" || name == "map":
		c.Type, err = p.collection(name, depth+1)
	case name == "row" || name == "struct":
		c.Type, err = p.structure(depth + 1)
	default:
		err = p.primitive(name, &c)
	}
	c.Required = p.take("not", "null")
	if !c.Required {
		p.take("null")
	}
	return c, err
}

func (p *typeParser) primitive(name string, c *Column) error {
	if name == "interval" || name == "raw" {
		return fmt.Errorf("%s has no counterpart in Iceberg; use STRING, or convert the value in a processor", strings.ToUpper(name))
	}
	if name == "double" {
		p.take("precision")
	}
	args, err := p.arguments()
	switch {
	case err != nil:
		return err
	case plainTypes[name] != nil:
		c.Type = plainTypes[name]
		if p.take("unsigned") {
			c.Type = unsigned(name, c.Type)
		}
	case timeTypes[name] != nil:
		c.Type = timeTypes[name]
		if len(args) > 0 {
			c.Precision = args[0]
		}
		if name == "timestamp" && (p.take("with", "local", "time", "zone") || p.take("with", "time", "zone")) {
			c.Type = types.TimestampTz
		}
		p.take("without", "time", "zone")
	case name == "binary" && len(args) == 0:
		c.Type = types.Binary
	case name == "binary" || name == "fixed":
		if len(args) != 1 || args[0] < 1 {
			return errors.New("it needs a length of at least 1, as in BINARY(16)")
		}
		c.Type = iceberg.FixedTypeOf(args[0])
	case name == "decimal" || name == "numeric" || name == "dec":
		c.Type, err = decimal(args)
	default:
		return fmt.Errorf("%q is not a type; use one such as STRING, INT, BIGINT, DOUBLE, DECIMAL(12,2), BOOLEAN, DATE, TIMESTAMP, "+
			"TIMESTAMP_LTZ, VARBINARY, ARRAY<T>, MAP<K,V> or ROW<name T>", name)
	}
	return err
}

func unsigned(name string, signed iceberg.Type) iceberg.Type {
	switch name {
	case "int", "integer":
		return types.Int64
	case "bigint", "long":
		return change.Uint64Type
	}
	return signed
}

func decimal(args []int) (iceberg.Type, error) {
	if len(args) == 0 {
		return types.String, nil
	}
	if len(args) == 1 {
		args = append(args, 0)
	}
	if len(args) > 2 || args[0] < 1 || args[1] > args[0] {
		return nil, errors.New("DECIMAL(p,s) needs a precision p of at least 1 and a scale s of at most p")
	}
	return change.DecimalType(args[0], args[1]), nil
}

// arguments reads the numbers in (1, 2) or [1]. The labels of an ENUM are passed over.
func (p *typeParser) arguments() (args []int, err error) {
	if !p.take("(") && !p.take("[") {
		return nil, nil
	}
	for more := true; more; more = p.take(",") {
		token := p.next()
		if n, err := strconv.ParseInt(token, 10, 32); err == nil {
			args = append(args, int(n))
		} else if !strings.HasPrefix(token, "'") {
			return nil, errors.New("a number is missing in its brackets")
		}
	}
	if !p.take(")") && !p.take("]") {
		return nil, errors.New("a bracket is not closed; in YAML's {name: ..., type: ...} form, put the type in quotes")
	}
	return args, nil
}

func (p *typeParser) collection(name string, depth int) (iceberg.Type, error) {
	form := errors.New("write it as ARRAY<T>, MULTISET<T> or MAP<K,V>")
	if !p.take("<") {
		return nil, form
	}
	first, err := p.column(depth)
	second := Column{Type: types.Int32, Required: true}
	if err == nil && name == "map" {
		if !p.take(",") {
			return nil, form
		}
		second, err = p.column(depth)
	}
	switch {
	case err != nil:
		return nil, err
	case !p.take(">"):
		return nil, form
	case name == "array" || name == "list":
		return &iceberg.ListType{Element: first.Type, ElementRequired: first.Required}, nil
	}
	return &iceberg.MapType{KeyType: first.Type, ValueType: second.Type, ValueRequired: second.Required}, nil
}

func (p *typeParser) structure(depth int) (iceberg.Type, error) {
	form := errors.New("write it as ROW<name T, ...>")
	if !p.take("<") && !p.take("(") {
		return nil, form
	}
	t := &iceberg.StructType{}
	var names []string
	for more := true; more; more = p.take(",") {
		name := p.next()
		if len(name) > 1 && name[0] == '`' {
			name = strings.ReplaceAll(name[1:len(name)-1], "``", "`")
		}
		p.take(":")
		c, err := p.column(depth)
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", name, err)
		}
		t.FieldList = append(t.FieldList, iceberg.NestedField{Name: name, Type: c.Type, Required: c.Required})
		names = append(names, name)
	}
	if a, b, ok := SameName(names); ok {
		return nil, fmt.Errorf("its fields %q and %q are one, since names match in any letter case", a, b)
	}
	if !p.take(">") && !p.take(")") {
		return nil, form
	}
	return t, nil
}
