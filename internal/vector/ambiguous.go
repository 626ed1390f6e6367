package vector

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// Some values fit their column, but only under a reading that their sender may not have meant. They are refused,
// unless `columns` or the source has said how to read them.

var (
	errTextAsNumber = errors.New("it is text, and would not read the same as a number; " +
		"to keep the text, put it in a new column or create the table with STRING in `columns`, and to store the number, give the column's present type in `columns`")
	errCountOrDate = errors.New("it is not clear whether it spells a date or counts from 1970; send it as text, as in 2024-02-29 13:05:00")
	errHourOrCount = errors.New("it is not clear whether it spells a date and hour or counts seconds; " +
		"send it as text, as in 2024-02-29 13:00:00, or declare a column of seconds as TIMESTAMP(0) or TIMESTAMP_LTZ(0)")
	errCoarseCount = errors.New("in the unit of the precision in `columns` it is a time close to 1970, and its size suggests a larger unit; " +
		"send it as text, as in 2024-02-29 13:05:00, or leave the precision out")
	errKeyCut = errors.New("it has digits below a microsecond, and without them two keys could become one; " +
		"declare the column as STRING to keep them, or with the precision 6, as in TIMESTAMP(6), to drop them")
)

// setStated records the type that `columns` or the source gives a column and the fields within it. It is nil if neither does.
func (n *node) setStated(stated iceberg.Type) {
	switch n.Kind {
	case Int, Long, Float, Double, Decimal:
		n.mayBeText = KindOf(stated) == String || stated == nil && inferable(n.Field.Type)
	}
	var within map[string]iceberg.Type
	if nested, ok := stated.(iceberg.NestedType); ok {
		within = map[string]iceberg.Type{}
		for _, f := range nested.Fields() {
			within[strings.ToLower(f.Name)] = f.Type
		}
	}
	for _, child := range n.children {
		child.setStated(within[strings.ToLower(child.Field.Name)])
	}
}

// inferable reports whether a number type is one that inference gives. Any other was somebody's choice.
func inferable(t iceberg.Type) bool {
	kind := KindOf(t)
	return kind == Long || kind == Double || t.Equals(iceberg.DecimalTypeOf(change.MaxPrecision, 0))
}

// checkAmbiguity returns why a value that fits the column must not be stored all the same, or nil.
func (c *Converter) checkAmbiguity(n *node, value []byte) error {
	quoted := value[0] == '"'
	switch {
	case n.mayBeText && quoted:
		if changesAsNumber(unquoted(value), n.Kind) {
			return errTextAsNumber
		}
	case n.Kind == Date:
		// A format that has rewrites says that its numbers count days.
		if !quoted && c.shape.Untyped == nil && spellsShortDate(value) {
			return errCountOrDate
		}
	case n.Kind == Time || n.Kind == Timestamp || n.Kind == TimestampTz:
		if n.inKey || !n.unambiguousTime(value) {
			return n.checkTime(unquoted(value), quoted)
		}
	}
	return nil
}

// unambiguousTime is a cheap test for the usual values that can mean only one thing: a date with hyphens, and a count that
// does not start as a year does.
func (n *node) unambiguousTime(value []byte) bool {
	if value[0] == '"' {
		return len(value) > len(`"2006-`) && value[len(`"2006`)] == '-'
	}
	return n.precision <= 0 && !startsAsYear(value)
}

func startsAsYear(digits []byte) bool {
	return len(digits) >= 2 && (string(digits[:2]) == "19" || string(digits[:2]) == "20")
}

func unquoted(value []byte) []byte {
	text, _ := jsonscan.Text(value) // The value has been converted, so it is valid.
	return bytes.TrimSpace(text)
}

// changesAsNumber reports whether text looks like a code, such as a postcode or a telephone number: it has a leading
// zero or plus sign, or an e among its digits.
func changesAsNumber(text []byte, kind Kind) bool {
	digits, rest := leadingDigits(bytes.TrimPrefix(text, []byte("-")))
	padded := len(digits) > 1 && digits[0] == '0'
	signed := len(text) > 1 && text[0] == '+' && text[1]-'0' <= 9
	return padded || signed || kind != Float && kind != Double && len(rest) > 0 && rest[0]|0x20 == 'e'
}

// spellsShortDate reports whether a number looks like 202402, 240229 or 2024060. As counts of days, these lie centuries ahead.
func spellsShortDate(number []byte) bool {
	switch len(number) {
	case len("200601"):
		return spellsDate(number, "200601") || spellsDate(number, "060102")
	case len("2006002"):
		return spellsDate(number, "2006002")
	}
	return false
}

func spellsDate(digits []byte, layout string) bool {
	if strings.HasPrefix(layout, "2006") && !startsAsYear(digits) {
		return false
	}
	_, err := time.Parse(layout, string(digits))
	return err == nil
}

var belowMicrosecond = regexp.MustCompile(`[.,]\d{6}0*[1-9]`)

func (n *node) checkTime(text []byte, quoted bool) error {
	const micros, nanos = 6, 9
	exact := n.inKey && (n.precision < 0 || n.precision > micros)
	if exact && belowMicrosecond.Match(text) {
		return errKeyCut
	}
	if n.Kind == Time || !isCount(text, quoted) {
		return nil
	}
	count, _ := parseNumber(text)
	// unit is the digits after the second that parseEpoch has taken the count to have.
	size := count.digits() + count.exponent
	unit := min((size-9)/3*3, nanos)
	statedUnit := min((n.precision+2)/3*3, nanos)
	settled := n.precision >= 0 && statedUnit == unit && !quoted
	const toTheSecond = "20060102150405"
	spelled := min(len(text), len(toTheSecond))
	switch {
	case count.digits() == 0:
		return nil
	case n.precision >= 0 && statedUnit > unit && !bytes.ContainsRune(text, '.'):
		return errCoarseCount
	case exact && unit == nanos && count.exponent < 3:
		return errKeyCut
	case settled || len(text) != size || size == 9 || size == 13 || size == 15:
		return nil
	case !spellsDate(text[:spelled], toTheSecond[:spelled]):
		return nil
	case unit == 0:
		return errHourOrCount
	}
	return errCountOrDate
}
