package order

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

var (
	// An exponent needs a point before it or a sign, since 10e5 may be hexadecimal.
	numberText = regexp.MustCompile(`^([+-]?)(\d+)(?:\.(\d*)(?:[eE]([+-]?\d{1,3}))?|[eE]([+-]\d{1,3}))?$`)
	dateText   = regexp.MustCompile(`^\d{4}[-/年]\d\d?[-/月]\d`)
	fraction   = regexp.MustCompile(`:\d\d\.\d{6}(\d+)`)
	// otherDate finds dates that do not sort piece by piece. It passes over positions such as 0-1-2024 and 16/DEC.
	otherDate = regexp.MustCompile(`(?i)^\d\d?/\d\d?/\d\d|^\d\d\.\d\d\.\d{4}$|^\d\d?[-.]\d\d?[-.]\d{4},? +\d|^\d\d?-` + month + `-\d|\b` + month + `[.,]? +\d`)
)

const month = `(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*`

// Encode turns a value of `order_by` into a string that sorts as the values do. Numbers compare by value and
// timestamps by instant. Other text, such as a log position, is cut at its punctuation and compared piece by
// piece, the shorter piece first.
func Encode(value string, zone *time.Location) (string, error) {
	const maxLength = 255
	value = strings.TrimSpace(value)
	if value == "" || value == "null" || len(value) > maxLength {
		return "", fmt.Errorf("`order_by` is %.40q for this row: it must give every row a number, time or position of at most %d bytes", value, maxLength)
	}
	if !strings.ContainsFunc(value, func(r rune) bool { return r < '0' || r > '9' }) {
		return encodeNumber(false, value, len(value)), nil
	}
	if m := numberText.FindStringSubmatch(value); m != nil {
		exponent, _ := strconv.Atoi(m[4] + m[5])
		return encodeNumber(m[1] == "-", m[2]+m[3], len(m[2])+exponent), nil
	}
	unsortable := otherDate.MatchString(value)
	if unsortable || dateText.MatchString(value) {
		if micros, err := vector.ParseInstant([]byte(value), zone); err == nil {
			encoded := binary.BigEndian.AppendUint64([]byte{'t'}, uint64(micros)^1<<63)
			if m := fraction.FindStringSubmatch(value); m != nil {
				encoded = append(encoded, strings.TrimRight(m[1], "0")...)
			}
			return string(encoded), nil
		}
	}
	if unsortable {
		return "", fmt.Errorf("`order_by` is %.40q for this row, a date that does not start with its year and so cannot be compared: "+
			"have `order_by` parse it, with .ts_parse or .ts_strptime", value)
	}
	var encoded strings.Builder
	for piece := range strings.FieldsFuncSeq(value, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if encoded.Len() > 0 {
			encoded.WriteByte(1)
		}
		encoded.WriteString(encodeNumber(false, piece, len(piece)))
	}
	return encoded.String() + "\x00", nil
}

// encodeNumber encodes 0.digits × 10^exponent. It serves for hexadecimal digits, and any others that sort as bytes, too.
func encodeNumber(negative bool, digits string, exponent int) string {
	const bias = 1 << 14
	significant := strings.TrimLeft(digits, "0")
	exponent -= len(digits) - len(significant)
	significant = strings.TrimRight(significant, "0")
	if significant == "" {
		return "m"
	}
	encoded := append(binary.BigEndian.AppendUint16([]byte{'n'}, uint16(exponent+bias)), significant...)
	if !negative {
		return string(encoded)
	}
	for i := range encoded {
		encoded[i] = ^encoded[i]
	}
	encoded[0] = 'l'
	return string(append(encoded, 0xff))
}
