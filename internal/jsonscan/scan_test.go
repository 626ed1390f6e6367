package jsonscan

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func rowsOf(message string) (rows []string) {
	for _, row := range allRows([]byte(message)) {
		rows = append(rows, string(row))
	}
	return rows
}

func TestRowsOfFilesAsPeopleSaveThem(t *testing.T) {
	const a, b = `{"a":1}`, `{"b":"}\n{"}`
	for name, message := range map[string]string{
		"clean":            a + "\n" + b + "\n",
		"no last line end": a + "\n" + b,
		"CRLF":             a + "\r\n" + b + "\r\n",
		"CR":               a + "\r" + b + "\r",
		"byte order mark":  "\ufeff" + a + "\n" + b,
		"joined files":     "\ufeff" + a + "\r\n\ufeff" + b,
		"blank lines":      "\n \t\n" + a + "\n\r\n\n" + b + "\n\n",
		"indented":         "  " + a + " \n\t" + b,
		"array":            "[" + a + "," + b + "]",
		"array over lines": "[\r\n  " + a + ",\r\n  " + b + "\r\n]\r\n",
		"an array a line":  "[" + a + "]\n[]\n[" + b + "]",
	} {
		assert.Equal(t, []string{a, b}, rowsOf(message), name)
	}
	assert.Empty(t, rowsOf("\ufeff \r\n"))
}

func TestRowsSpreadOverLines(t *testing.T) {
	for _, row := range []string{"{\n  \"a\": {\n    \"b\": 1\n  }\n}", "{\"a\":{\"b\":1}\n,\"c\":2}", "{\"a\":{\"b\":1}\n}"} {
		assert.Equal(t, []string{row, row}, rowsOf(row+"\n"+row))
	}
}

func TestBrokenLineTakesNoOtherWithIt(t *testing.T) {
	for _, broken := range []string{`{"a":`, `{"a":"open`, `[{"a":1},`, `not json`, `{"a":1,}`} {
		assert.Equal(t, []string{`{"n":1}`, broken, `{"n":2}`, `{"n":3}`}, rowsOf("{\"n\":1}\n"+broken+"\n{\"n\":2}\n{\"n\":3}"))
	}
}

func TestManyValuesOnOneLine(t *testing.T) {
	const n = 1 << 20
	assert.Len(t, allRows(bytes.Repeat([]byte(`[{"a":1}]`), n)), n)
}

func TestNestingLimit(t *testing.T) {
	nested := func(depth int) []byte { return []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }
	_, err := End(nested(MaxDepth), 0)
	require.NoError(t, err)
	for _, depth := range []int{MaxDepth + 1, 1 << 22} {
		_, err = End(nested(depth), 0)
		require.ErrorContains(t, err, "limit of 64 levels")
	}
}

func TestUnquoteRefusesWhatItWouldHaveToReplace(t *testing.T) {
	text, err := Text([]byte(`"a\"\\\/\b\f\n\r\t\u00e9\ud83d\ude00订"`))
	require.NoError(t, err)
	assert.Equal(t, "a\"\\/\b\f\n\r\té😀订", string(text))
	for _, bad := range []string{`"\ud83d"`, `"\ud83dx"`, `"\ude00\ud83d"`, `"\x"`, `"\u12"`, "\"\xb6\xa9\""} {
		_, err := Text([]byte(bad))
		assert.Error(t, err, bad)
	}
}

// FuzzScan holds the scanner to encoding/json's view of what is valid and of what a string says.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2.5e+3,true,false,null,{"b":"c\u00e9\n"}]}`, `"a long string of more than eight bytes, 订单"`, `"\ud83d\ude00"`,
		`01`, `1.`, `-`, `[1,]`, `{"a" 1}`, `{"a":1}}`, "\"a\tb\"", "{\"a\":1}\r\n[{}]\n{\n}", `nul`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		size := 0
		for _, row := range allRows(b) {
			size += len(row)
		}
		require.LessOrEqual(t, size, len(b))

		value := b[Space(b, 0):]
		end, err := End(value, 0)
		whole := err == nil && Space(value, end) == len(value)
		if valid := json.Valid(b); valid && bytes.Count(b, []byte("["))+bytes.Count(b, []byte("{")) <= MaxDepth {
			require.True(t, whole, "%v", err)
		} else if !valid && bytes.IndexByte(b, '\\') < 0 {
			require.False(t, whole)
		}
		if whole && value[0] == '"' {
			if text, err := Text(value[:end]); err == nil {
				var want string
				require.NoError(t, json.Unmarshal(value, &want))
				require.Equal(t, want, string(text))
			}
		}
		if utf8.Valid(b) {
			text, err := Text(Quote(nil, b))
			require.NoError(t, err)
			require.Equal(t, string(b), string(text))
		}
	})
}

func allRows(message []byte) [][]byte {
	rows, _ := Rows(nil, message)
	return rows
}

func TestMessageOfTooManyShortRowsIsRefused(t *testing.T) {
	for _, form := range [][3]string{{"[", "{},", "{}]"}, {"", "{}\n", "{}"}, {"", "[{}]", "{}"}, {"", "x\n", "x"}} {
		message := func(rows int) []byte { return []byte(form[0] + strings.Repeat(form[1], rows-1) + form[2]) }
		assert.Equal(t, manyRows, len(allRows(message(manyRows))), form)
		_, err := Rows(nil, message(manyRows+1))
		assert.ErrorContains(t, err, "more than 1048576 rows", form)
	}
	ordinary := []byte(`{"id":1234567,"status":"shipped"}` + "\n")
	assert.Equal(t, manyRows+1, len(allRows(bytes.Repeat(ordinary, manyRows+1))))
}

func TestNeedleIsFoundAtEveryOffset(t *testing.T) {
	const marker = "__debezium_unavailable_value"
	for length := 1; length <= len(marker); length++ {
		text := marker[:length]
		needle := NewNeedle([]byte(text))
		for before := range 60 {
			for _, after := range []string{"", "x", strings.Repeat("x", 40)} {
				filler := strings.Repeat("y", before)
				require.True(t, needle.In([]byte(filler+text+after)), "%q at %d", text, before)
				require.False(t, needle.In([]byte(filler+text[:length-1]+after)), "%q at %d", text, before)
			}
		}
	}
}
