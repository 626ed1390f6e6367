package value

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Bound returns the expression that selects a key column's value for BoundLiteral.
func Bound(c sqlddl.Column) string {
	switch c.Type {
	case "enum", "set", "bit": // These are ordered by number.
		return "CAST(" + sqlddl.Quote(c.Name) + " AS UNSIGNED)"
	case "float", "double":
		return sqlddl.Quote(c.Name) + " * 1e0"
	}
	return sqlddl.Quote(c.Name)
}

// BoundLiteral returns SQL that compares with a column as the value does that was read with RawResults.
func BoundLiteral(c sqlddl.Column, raw string) string {
	switch {
	case c.IsText():
		return fmt.Sprintf("_%s x'%x'", c.Charset, raw)
	case c.IsBytes():
		return fmt.Sprintf("x'%x'", raw)
	case c.Type == "enum", c.Type == "set", isNumber(c):
		return numberLiteral(c, raw)
	}
	return textLiteral(raw)
}

func isNumber(c sqlddl.Column) bool {
	return c.IntegerBytes() > 0 || c.Type == "decimal" || c.Type == "float" || c.Type == "double" || c.Type == "bit" || c.Type == "year"
}

func numberLiteral(c sqlddl.Column, digits string) string {
	if (c.Type == "float" || c.Type == "double") && !strings.ContainsAny(digits, "eE") {
		return digits + "e0"
	}
	return digits
}

var (
	number        = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d+)?$`)
	needsNoEscape = regexp.MustCompile(`^[-0-9a-fA-F:. ]*$`)
)

// textLiteral quotes dates, times and addresses, and spells all other text in hexadecimal.
func textLiteral(text string) string {
	if needsNoEscape.MatchString(text) {
		return "'" + text + "'"
	}
	return fmt.Sprintf("_utf8mb4 x'%x'", text)
}

// Equals returns the condition that a column has a value, which is given as canonical JSON.
func Equals(c sqlddl.Column, value []byte) (string, error) {
	column, text := sqlddl.Quote(c.Name), string(value)
	if text == "null" {
		if c.Type == "date" || c.Type == "datetime" || c.Type == "timestamp" {
			return fmt.Sprintf("(%s IS NULL OR MONTH(%[1]s) = 0 OR DAYOFMONTH(%[1]s) = 0)", column), nil
		}
		return column + " IS NULL", nil
	}
	if strings.HasPrefix(text, `"`) {
		if err := json.Unmarshal(value, &text); err != nil {
			return "", err
		}
	}
	literal, err := literal(c, text)
	return column + " = " + literal, err
}

func literal(c sqlddl.Column, text string) (string, error) {
	switch {
	case isNumber(c):
		text = cmp.Or(map[string]string{"true": "1", "false": "0"}[text], text)
		if !number.MatchString(text) {
			return "", fmt.Errorf("%q is not a number", text)
		}
		if c.Type == "float" { // The server compares it as the double that it widens to.
			f, err := strconv.ParseFloat(text, 32)
			return strconv.FormatFloat(f, 'e', -1, 64), err
		}
		return numberLiteral(c, text), nil
	case c.IsBytes():
		raw, err := base64.StdEncoding.DecodeString(text)
		return fmt.Sprintf("x'%x'", raw), err
	case c.Type == "timestamp":
		t, err := time.Parse(time.RFC3339Nano, text)
		return t.UTC().Format("'2006-01-02 15:04:05.999999'"), err
	case c.Type == "datetime":
		text = strings.Replace(text, "T", " ", 1)
	}
	return textLiteral(text), nil
}
