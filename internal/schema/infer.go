package schema

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// MaxColumns is the most fields, nested ones included, to which a table is grown.
const MaxColumns = 4096

// valueKinds is a set of kinds of JSON value.
type valueKinds uint8

const (
	sawBool valueKinds = 1 << iota
	sawLong
	sawHuge // A whole number past 64 bits.
	sawFraction
	sawText
	sawObject
	sawArray
)

// guess is what has been seen of one field's values.
type guess struct {
	name string
	// have is the field's type if that is fixed, and known then holds those of a struct's fields by lower-case name.
	have  iceberg.Type
	known map[string]iceberg.Type
	saw   valueKinds
	// inexact says that some number would not survive in a double.
	inexact bool
	// sample is the first text that was not empty.
	sample  string
	members []*guess
	byName  map[string]*guess
	// element stands for a list's elements or a map's values.
	element *guess
}

func newGuess(name string, have iceberg.Type) *guess {
	g := &guess{name: name}
	g.fixType(have)
	return g
}

func (g *guess) fixType(have iceberg.Type) {
	switch t := have.(type) {
	case *iceberg.StructType:
		g.learn(t.FieldList)
	case *iceberg.ListType:
		g.element = newGuess("", t.Element)
	case *iceberg.MapType:
		g.element = newGuess("", t.ValueType)
	}
	g.have = have
}

func (g *guess) learn(fields []iceberg.NestedField) {
	if g.known == nil {
		g.known = make(map[string]iceberg.Type, len(fields))
	}
	for _, f := range fields {
		g.known[strings.ToLower(f.Name)] = f.Type
	}
}

// budget bounds the fields of a draft.
type budget struct {
	left int
	// grown lists the guesses that have gained a member, once for each, since the last row began.
	grown []*guess
}

// undo drops the fields that the last row brought.
func (b *budget) undo() {
	for _, g := range slices.Backward(b.grown) {
		last := len(g.members) - 1
		delete(g.byName, strings.ToLower(g.members[last].name))
		g.members = g.members[:last]
	}
}

// member returns the guess for a name in any letter case, or nil once the budget is spent.
func (g *guess) member(name string, b *budget) *guess {
	lower := strings.ToLower(name)
	m := g.byName[lower]
	if m == nil {
		b.left--
		if b.left < 0 {
			return nil
		}
		if g.byName == nil {
			g.byName = map[string]*guess{}
		}
		m = newGuess(name, g.known[lower])
		g.byName[lower] = m
		g.members = append(g.members, m)
		b.grown = append(b.grown, g)
	}
	return m
}

// observe takes in a value. What is not JSON is left for the converter to refuse.
func (g *guess) observe(value []byte, b *budget) {
	if g.have != nil {
		g.observeWithin(value, b)
		return
	}
	switch value[0] {
	case 'n':
	case 't', 'f':
		g.saw |= sawBool
	case '"':
		if string(value) == change.Unchanged {
			return
		}
		g.saw |= sawText
		if g.sample == "" {
			g.sample = string(value[1 : len(value)-1])
		}
	case '{':
		g.observeObject(value, b)
	case '[':
		g.observeArray(value, b)
	default:
		g.observeNumber(value)
	}
}

// observeWithin looks for new fields in a value whose type is fixed. A value of another kind is its own row's
// fault, and must not keep other rows from adding theirs.
func (g *guess) observeWithin(value []byte, b *budget) {
	kind := vector.KindOf(g.have)
	if kind < vector.Struct {
		return
	}
	// A nested value may come as a string that holds its JSON.
	value, err := jsonscan.Text(value)
	if err != nil || len(value) == 0 {
		return
	}
	switch {
	case kind == vector.Struct && value[0] == '{':
		g.observeObject(value, b)
	case kind == vector.List && value[0] == '[':
		g.observeArray(value, b)
	case kind == vector.Map:
		_ = jsonscan.Members(value, func(_, value []byte) error { g.element.observe(value, b); return nil })
	}
}

func (g *guess) observeObject(object []byte, b *budget) {
	g.saw |= sawObject
	_ = jsonscan.Members(object, func(name, value []byte) error {
		m := g.byName[string(name)]
		if m == nil && len(name) > 0 {
			m = g.member(string(name), b)
		}
		if m != nil {
			m.observe(value, b)
		}
		return nil
	})
}

func (g *guess) observeArray(array []byte, b *budget) {
	g.saw |= sawArray
	if g.element == nil {
		g.element = &guess{}
	}
	_ = jsonscan.Elements(array, func(element []byte) error { g.element.observe(element, b); return nil })
}

func (g *guess) observeNumber(value []byte) {
	const alwaysExact = 15 // Digits.
	switch vector.KindOf(vector.NumberType(value)) {
	case vector.Long:
		g.saw |= sawLong
	case vector.Decimal:
		g.saw |= sawHuge
	case vector.Double:
		g.saw |= sawFraction
	default:
		g.saw |= sawText
	}
	g.inexact = g.inexact || len(value) > alwaysExact && !vector.FitsDouble(value)
}

// inferred returns a type that holds every value seen exactly, or nil if all were null.
func (g *guess) inferred() iceberg.Type {
	switch {
	case vector.KindOf(g.have) == vector.Map:
		if value := g.element.inferred(); value != nil {
			return &iceberg.MapType{KeyType: types.String, ValueType: value}
		}
		return nil
	case g.saw == 0:
		return nil
	case g.saw == sawBool:
		return types.Bool
	case g.saw == sawLong:
		return types.Int64
	case g.saw&^(sawLong|sawHuge) == 0:
		return iceberg.DecimalTypeOf(change.MaxPrecision, 0)
	case g.saw&^(sawLong|sawHuge|sawFraction) == 0 && !g.inexact:
		return types.Float64
	case g.saw == sawArray:
		if element := g.element.inferred(); element != nil {
			return &iceberg.ListType{Element: element}
		}
		return &iceberg.ListType{Element: types.String}
	case g.saw == sawObject:
		var fields []iceberg.NestedField
		for _, m := range g.members {
			if t := m.inferred(); t != nil {
				fields = append(fields, iceberg.NestedField{Name: m.name, Type: t})
			}
		}
		if len(fields) == 0 {
			// Parquet has no struct without fields.
			return &iceberg.MapType{KeyType: types.String, ValueType: types.String}
		}
		return &iceberg.StructType{FieldList: fields}
	}
	return types.String
}

// timeType returns the type for text that a time transform is to partition, or nil if it spells no time.
func (g *guess) timeType(s *config.Settings) iceberg.Type {
	const dateLength = len("2006-01-02")
	if _, err := vector.ParseInstant([]byte(g.sample), s.Zone); g.saw != sawText || err != nil {
		return nil
	}
	if len(g.sample) <= dateLength {
		return types.Date
	}
	if strings.ContainsAny(g.sample[dateLength+1:], "Zz+-") {
		return types.TimestampTz
	}
	return types.Timestamp
}
