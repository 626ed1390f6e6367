package vector

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// appendPrimitive converts a raw JSON value other than null and adds it to v.
func appendPrimitive(v *Vector, value []byte, zone *time.Location) error {
	quoted := value[0] == '"'
	if v.Kind == String {
		return appendString(v, value, quoted)
	}
	if value[0] == '{' || value[0] == '[' {
		return errors.New("it is an object or an array")
	}
	text := value
	if quoted {
		var err error
		text, err = jsonscan.Text(value)
		if err != nil {
			return err
		}
		if v.Kind == Binary || v.Kind == Fixed && len(text) > 0 {
			return appendBase64(v, text)
		}
		// An empty cell holds no number, date or uuid.
		text = bytes.TrimSpace(text)
		if len(text) == 0 {
			v.AppendNull()
			return nil
		}
	}
	err := appendScalar(v, text, quoted, zone)
	if err != nil && errors.Is(err, errZeroDate) {
		v.AppendNull()
		return nil
	}
	return err
}

// appendString keeps any value that is not a string as its JSON text.
func appendString(v *Vector, value []byte, quoted bool) (err error) {
	switch {
	case quoted:
		v.data, err = jsonscan.Unquote(v.data, value)
	case utf8.Valid(value):
		v.data = append(v.data, value...)
	default:
		err = errors.New("the text is not valid UTF-8")
	}
	if err == nil {
		v.Seal()
	}
	return err
}

func appendBase64(v *Vector, text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(v.data, text)
	switch size := len(data) - len(v.data); {
	case err != nil:
		return errors.New("it is not base64")
	case v.Kind == Fixed && size != v.width:
		return fmt.Errorf("it has %d bytes", size)
	}
	v.data = data
	v.Seal()
	return nil
}

func appendScalar(v *Vector, text []byte, quoted bool, zone *time.Location) error {
	switch v.Kind {
	case Float, Double:
		parse := parseDouble
		if v.Kind == Float {
			parse = parseFloat
		}
		f, err := parse(text)
		if err == nil {
			v.appendFloat(f)
		}
		return err
	case Decimal:
		n, err := parseDecimal(text, v.decimalType())
		if err == nil {
			v.appendDecimal(n)
		}
		return err
	case UUID:
		id, err := uuid.ParseBytes(text)
		if err != nil {
			return errors.New("it is not a UUID")
		}
		v.AppendBytes(id[:])
		return nil
	case Binary, Fixed:
		return errors.New("it is not a base64 string")
	default:
		n, err := parseInteger(v.Kind, text, quoted, zone)
		if err == nil {
			v.AppendInt(n)
		}
		return err
	}
}

// parseInteger reads a value of one of the kinds that are stored as integers.
func parseInteger(kind Kind, text []byte, quoted bool, zone *time.Location) (int64, error) {
	switch kind {
	case Bool:
		return parseBool(text)
	case Int, Long:
		n, err := ParseInt(text)
		if err == nil && kind == Int && (n < math.MinInt32 || n > math.MaxInt32) {
			err = &tooNarrow{iceberg.PrimitiveTypes.Int64}
		}
		return n, err
	case Date:
		if !quoted {
			return parseEpochDay(text)
		}
		return parseDate(text)
	case Time:
		return parseClock(text)
	}
	if isCount(text, quoted) {
		return parseEpoch(text)
	}
	if kind == Timestamp {
		return parseWallClock(text, zone)
	}
	return ParseInstant(text, zone)
}

func parseBool(text []byte) (int64, error) {
	switch strings.ToLower(string(text)) {
	case "true", "t", "yes", "y", "1":
		return 1, nil
	case "false", "f", "no", "n", "0":
		return 0, nil
	}
	return 0, errors.New("it is neither true nor false")
}
