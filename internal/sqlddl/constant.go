package sqlddl

import (
	"encoding/base64"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

var plainNumber = regexp.MustCompile(`^[-+]?\d{1,65}(\.\d{1,30})?$`)

// literal returns the default that comes next: text, or a number as a word in decimal. It returns the zero token for
// one that is anything else, or whose meaning the session may have changed. It consumes nothing.
func (p parser) literal() token {
	value := p.advance()
	switch {
	case value.kind == text:
		if p.session.Mode&(emptyIsNull|oracleMode) != 0 || p.session.Recoded && !isASCII(value.text) || !utf8.ValidString(value.text) {
			return token{}
		}
	case strings.EqualFold(value.text, "TRUE"):
		value.text = "1"
	case strings.EqualFold(value.text, "FALSE"):
		value.text = "0"
	case strings.HasPrefix(value.text, "0b"):
		n, err := strconv.ParseUint(value.text[2:], 2, 63)
		if err != nil {
			return token{}
		}
		value = token{bits, strconv.FormatUint(n, 10)}
	default:
		if value.kind == symbol {
			value = token{word, value.text + p.advance().text}
		}
		if p.accept(".") {
			value.text += "." + p.advance().text
		}
		if value.kind != word || !plainNumber.MatchString(value.text) {
			return token{}
		}
	}
	if !p.atItemEnd() && p.tok.kind != word {
		return token{}
	}
	return value
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII })
}

// constant returns the canonical JSON of the value that every existing row has in a column which the statement adds.
// It returns "" unless that is certain.
func (a *AlterTable) constant(d *definition, c Column) string {
	namesIt := func(e edit) bool { return strings.EqualFold(e.old, c.Name) }
	switch {
	case d.generated, d.Serial, a.setsDefault, slices.ContainsFunc(a.edits, namesIt):
		return ""
	case d.hasDefault:
		return c.spell(d.literal)
	case !c.NotNull:
		return ""
	case c.Type == "enum":
		return c.spell(token{text, c.Labels[0]})
	case c.IsText(), c.IsBytes(), c.Type == "set":
		return c.spell(token{text, ""})
	}
	return c.spell(token{word, "0"})
}

// spell returns the canonical JSON of a literal once it is stored in the column, or "" if that takes more than padding.
// A server refuses a default that is out of the column's range.
func (c Column) spell(value token) string {
	quote := func(s string) string { return string(jsonscan.Quote(nil, s)) }
	s := value.text
	switch {
	case value.kind == end:
		return ""
	case c.isExact(), c.Type == "float", c.Type == "double", c.Type == "bit":
		return c.spellNumber(value)
	case value.kind == word && c.IsText() && (s == "0" || s == "1"):
		return quote(s)
	case value.kind != text:
		return ""
	case (c.Type == "text" || c.Labels != nil) && !c.SurelyHolds(s):
		return "" // A server refuses such a default only for a CHAR or a VARCHAR.
	case c.Type == "char":
		return quote(strings.TrimRight(s, " "))
	case c.Type == "varchar" && utf8.RuneCountInString(s) <= c.Size, c.Type == "text" && len(s)*utf8.UTFMax <= c.Size:
		return quote(s)
	case c.IsBytes() && isASCII(s) && len(s) <= c.Size:
		if c.Type == "binary" {
			s += strings.Repeat("\x00", c.Size-len(s))
		}
		return quote(base64.StdEncoding.EncodeToString([]byte(s)))
	case c.Type == "set" && s == "", slices.Index(c.Labels, s) >= 0 && !c.hasTwin(s):
		return quote(s)
	}
	if spelled := c.spellTime(s); spelled != "" {
		return quote(spelled)
	}
	return ""
}

// hasTwin reports whether a collation might take another of the column's labels for this one.
func (c Column) hasTwin(label string) bool {
	return slices.ContainsFunc(c.Labels, func(other string) bool { return other != label && strings.EqualFold(other, label) })
}

func (c Column) spellNumber(value token) string {
	// A BIT column takes text as its bytes.
	if !plainNumber.MatchString(value.text) || c.Type == "bit" && value.kind == text || c.Type != "bit" && value.kind == bits {
		return ""
	}
	n, _ := new(big.Rat).SetString(value.text)
	if c.Type == "float" || c.Type == "double" {
		f, _ := n.Float64()
		switch {
		case c.Size > 0 && f != 0:
			return ""
		case c.Type == "float":
			return strconv.FormatFloat(float64(float32(f)), 'g', -1, 32)
		}
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
	digits := n.FloatString(c.Scale)
	switch needed, _ := n.FloatPrec(); {
	case needed > c.Scale:
		return ""
	case c.Type == "bit" && c.Size == 1:
		return strconv.FormatBool(n.Sign() != 0)
	case c.Type == "decimal", c.IsUint64():
		return `"` + digits + `"`
	}
	return digits
}

// spellTime leaves out TIMESTAMP, whose literals are in the session's zone.
func (c Column) spellTime(s string) string {
	layout := map[string]string{"date": time.DateOnly, "time": time.TimeOnly, "datetime": time.DateTime}[c.Type]
	if _, err := time.Parse(layout, s); err != nil || s == "" || len(s) != len(layout) {
		return ""
	}
	if c.Size > 0 {
		s += "." + strings.Repeat("0", c.Size)
	}
	return strings.Replace(s, " ", "T", 1)
}

// isExact reports whether the column is an integer or a DECIMAL.
func (c Column) isExact() bool { return c.IntegerBytes() > 0 || c.Type == "decimal" }

// wholeDigits returns the most digits that an exact number has before its point.
func (c Column) wholeDigits() int {
	if c.Type == "decimal" {
		return c.Size - c.Scale
	}
	return [...]int{1: 3, 2: 5, 3: 8, 4: 10, 8: 20}[c.IntegerBytes()]
}

// castsLosslessly reports whether a column gets another type in the lake, in which each value is the same number as
// before, or that number's digits as text.
func castsLosslessly(from, to Column, strict bool) bool {
	was, is := from.LakeType(), to.LakeType()
	switch {
	case !from.isExact(), was.Equals(is), was.Equals(types.String), fillsNulls(from, to, strict):
		return false
	case to.IsText():
		const signAndPoint = 3 // as in -0.5
		fits := to.Size >= from.wholeDigits()+from.Scale+signAndPoint || strict && from.Scale == 0
		return fits && (!from.Unsigned || from.Unpadded)
	case from.Type != "decimal" && to.Type == "decimal":
		fits := strict || to.wholeDigits() >= from.wholeDigits() && (from.Unsigned || !to.Unsigned)
		return fits && !is.Equals(types.String)
	}
	return to.isExact() && keepsValues(from, to, strict)
}
