package value

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Decoder appends text as UTF-8.
type Decoder func(dst, text []byte) []byte

// Charsets gives the decoders for a server's character sets. It is safe for concurrent use.
//
// MySQL's legacy sets differ from the standard ones of the same names, and several exist nowhere else, so
// their tables are read from the server. A value then has the characters that the server's clients see.
type Charsets struct {
	// Query runs a statement on the server.
	Query func(sql string) ([][]string, error)

	mu     sync.Mutex
	tables map[string]codeTable
}

var unicodeForms = map[string]encoding.Encoding{
	"ucs2":    unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16":   unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16le": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"utf32":   utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
}

// Decoder returns the decoder for a character set, or nil if its text needs none.
func (c *Charsets) Decoder(charset string) (Decoder, error) {
	switch charset {
	case "", "utf8mb3", "utf8mb4", "ascii", "binary":
		return nil, nil
	}
	if form, ok := unicodeForms[charset]; ok {
		return func(dst, text []byte) []byte { return appendDecoded(dst, text, form) }, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	table, ok := c.tables[charset]
	if !ok {
		var err error
		table, err = c.read(charset)
		if err != nil {
			return nil, fmt.Errorf("read character set %s: %w", charset, err)
		}
		if c.tables == nil {
			c.tables = map[string]codeTable{}
		}
		c.tables[charset] = table
	}
	return table.decode, nil
}

// convert replaces each text by what the server reads back once it has stored it in a character set.
func (c *Charsets) convert(texts []string, charset string) error {
	given := []rune(strings.Join(texts, ""))
	slices.Sort(given)
	given = slices.Compact(given)
	rows, err := c.Query(fmt.Sprintf("SELECT CONVERT(CONVERT(_utf8mb4 x'%x' USING %s) USING utf8mb4)", string(given), sqlddl.Quote(charset)))
	if err != nil {
		return fmt.Errorf("convert labels to %s: %w", charset, err)
	}
	if len(rows) != 1 || utf8.RuneCountInString(rows[0][0]) != len(given) {
		return fmt.Errorf("convert labels to %s: the server made %q of %q", charset, rows, string(given))
	}
	stored := []rune(rows[0][0])
	for i, text := range texts {
		texts[i] = strings.Map(func(r rune) rune {
			at, _ := slices.BinarySearch(given, r)
			return stored[at]
		}, text)
	}
	return nil
}

func appendDecoded(dst, text []byte, from encoding.Encoding) []byte {
	dst, _, _ = transform.Append(from.NewDecoder(), dst, text) // These decoders never fail.
	return dst
}

// codeTable maps a character set's codes to characters. Zero marks a code that has none.
type codeTable struct {
	// runes is indexed by a code of one or two bytes. EUC-JP's codes of three bytes follow those.
	runes   []rune
	gb18030 bool
}

const (
	twoByteCodes = 1 << 16
	eucShift     = 0x8F
)

func (c *Charsets) read(charset string) (codeTable, error) {
	var digits []string
	for n := range 16 {
		digits = append(digits, fmt.Sprintf("SELECT %d n", n))
	}
	nibble := "(" + strings.Join(digits, " UNION ALL ") + ")"
	codes := fmt.Sprintf("SELECT a.n*16 + b.n n FROM %s a, %[1]s b", nibble)
	table := codeTable{runes: make([]rune, 256), gb18030: charset == "gb18030"}
	switch pairs := fmt.Sprintf("a.n*256 + b.n FROM (%s) a, (%[1]s) b WHERE a.n > 128", codes); charset {
	case "ujis", "eucjpms":
		codes += fmt.Sprintf(" UNION ALL SELECT %s UNION ALL SELECT %d + %[1]s", pairs, eucShift<<16)
		table.runes = make([]rune, 2*twoByteCodes)
	case "big5", "cp932", "euckr", "gb18030", "gb2312", "gbk", "sjis":
		codes += " UNION ALL SELECT " + pairs
		table.runes = make([]rune, twoByteCodes)
	}
	rows, err := c.Query(fmt.Sprintf("SELECT n, CONVERT(CONVERT(CHAR(n) USING %s) USING utf8mb4) FROM (%s) codes", sqlddl.Quote(charset), codes))
	for _, row := range rows {
		code, _ := strconv.Atoi(row[0])
		if r, size := utf8.DecodeRuneInString(row[1]); size > 0 && size == len(row[1]) && (r != '?' || code == '?') {
			table.runes[min(code, twoByteCodes+code%twoByteCodes)] = r
		}
	}
	return table, err
}

// decode keeps the bytes of a code that has no character, so that the output refuses the value.
func (t codeTable) decode(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := t.runes[text[0]], 1
		if r == 0 && text[0] > 0x80 && len(t.runes) > 256 && len(text) > 1 {
			switch {
			case t.gb18030 && text[1] <= '9' && len(text) > 3:
				dst, text = appendDecoded(dst, text[:4], simplifiedchinese.GB18030), text[4:]
				continue
			case len(t.runes) > twoByteCodes && text[0] == eucShift && len(text) > 2:
				r, size = t.runes[twoByteCodes+mysql.BFixedLengthInt(text[1:3])], 3
			default:
				r, size = t.runes[mysql.BFixedLengthInt(text[:2])], 2
			}
		}
		if r == 0 {
			dst = append(dst, text[:size]...)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
		text = text[size:]
	}
	return dst
}
