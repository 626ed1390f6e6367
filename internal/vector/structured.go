package vector

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// AppendValue adds the JSON of a Go value, such as a structured message holds. Unlike encoding/json it
// spells NaN, the infinities and years past 9999, and leaves text that is not UTF-8 for the converter to refuse.
func AppendValue(dst []byte, value any) (_ []byte, err error) {
	switch x := value.(type) {
	case nil:
		return append(dst, "null"...), nil
	case string:
		return jsonscan.Quote(dst, x), nil
	case []byte:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), x), '"'), nil
	case bool:
		return strconv.AppendBool(dst, x), nil
	case int64:
		return strconv.AppendInt(dst, x, 10), nil
	case float64:
		return AppendFloat(dst, x, 64), nil
	case float32:
		return AppendFloat(dst, float64(x), 32), nil
	case time.Time:
		// RFC 3339 has no room for the seconds that offsets had before time zones were standard.
		if _, offset := x.Zone(); offset%60 != 0 {
			x = x.UTC()
		}
		return append(x.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"'), nil
	case []any:
		dst = appendJoined(dst, "[]", 0, len(x), func(dst []byte, i int) []byte {
			if err == nil {
				dst, err = AppendValue(dst, x[i])
			}
			return dst
		})
		return dst, err
	case map[string]any:
		names := slices.Sorted(maps.Keys(x))
		dst = appendJoined(dst, "{}", 0, len(names), func(dst []byte, i int) []byte {
			if err == nil {
				dst, err = AppendValue(append(jsonscan.Quote(dst, names[i]), ':'), x[names[i]])
			}
			return dst
		})
		return dst, err
	}
	text, err := json.Marshal(value)
	return append(dst, text...), err
}
