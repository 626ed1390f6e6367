// Package sqlddl follows table definitions through the statements of a binlog. It reads only what decoding
// rows depends on and steps over the rest, so that the clauses of MySQL, MariaDB and TDSQL all pass.
//
// Start at Parse, which returns a Statement. CreateTable.Table gives a definition, and AlterTable.Apply gives the next
// one with its Effect on existing rows. A caller that has no definition uses AlterTable.Outline.
package sqlddl

import (
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Name identifies a table.
type Name struct {
	Database string `json:"database"`
	Table    string `json:"table"`
}

// String returns database.table.
func (n Name) String() string { return n.Database + "." + n.Table }

// Quoted returns the name as SQL.
func (n Name) Quoted() string { return Quote(n.Database) + "." + Quote(n.Table) }

// Quote returns an identifier as SQL.
func Quote(identifier string) string { return "`" + strings.ReplaceAll(identifier, "`", "``") + "`" }

// Table is a table's definition. It is immutable once a function of this package has returned it.
type Table struct {
	Columns []Column `json:"columns"`
	// Key names the primary key's columns or, if Promoted is set, those of the unique index that stands in for it.
	Key      []string `json:"key,omitempty"`
	Promoted bool     `json:"promoted,omitempty"`
	Unique   []Index  `json:"unique,omitempty"`
	// Plain holds the other indexes, which have a part in the names that the server gives to new ones.
	Plain []Index `json:"plain,omitempty"`
	// Charset is the default for new columns.
	Charset string `json:"charset,omitempty"`
	// Versioned marks MariaDB's WITH SYSTEM VERSIONING.
	Versioned bool `json:"versioned,omitempty"`
	// Remote says that the table's engine shows rows which are kept, and written, elsewhere.
	Remote bool `json:"remote,omitempty"`
}

func isRemote(engine string) bool {
	return slices.Contains([]string{"merge", "mrg_myisam", "federated", "connect", "spider"}, strings.ToLower(engine))
}

// Column is a column's definition.
type Column struct {
	Name string `json:"name"`
	// Type is the name that SHOW CREATE TABLE gives, but every size of TEXT is "text" and of BLOB "blob",
	// and every spatial type is "geometry".
	Type string `json:"type"`
	// Size is a length, a precision, or the digits of a second's fraction. Integers have none.
	Size     int  `json:"size,omitempty"`
	Scale    int  `json:"scale,omitempty"`
	Unsigned bool `json:"unsigned,omitempty"`
	// Unpadded says that an unsigned number is known not to be ZEROFILL.
	Unpadded bool     `json:"unpadded,omitempty"`
	Charset  string   `json:"charset,omitempty"`
	Labels   []string `json:"labels,omitempty"`
	NotNull  bool     `json:"not_null,omitempty"`
	Serial   bool     `json:"serial,omitempty"`
}

// Index returns the position of a column, or -1. Column names ignore case.
func (t *Table) Index(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// KeyColumns returns the key's columns.
func (t *Table) KeyColumns() []Column {
	columns := make([]Column, len(t.Key))
	for i, name := range t.Key {
		columns[i] = t.Columns[t.Index(name)]
	}
	return columns
}

// Same reports whether rows are read in the same way under both definitions.
func (t *Table) Same(other *Table) bool {
	return slices.Equal(t.Key, other.Key) && t.SameColumns(other)
}

// SameColumns is Same but for the key.
func (t *Table) SameColumns(other *Table) bool {
	return t.Versioned == other.Versioned && t.Remote == other.Remote &&
		slices.EqualFunc(t.Columns, other.Columns, func(a, b Column) bool {
			// The server picks the size of a TEXT or BLOB by rules that differ between versions.
			sized := a.Size == b.Size || a.isLarge()
			return a.Name == b.Name && a.Type == b.Type && sized && a.Scale == b.Scale &&
				a.Unsigned == b.Unsigned && a.Charset == b.Charset && slices.EqualFunc(a.Labels, b.Labels, sameLabel)
		})
}

// maskBytes puts "?" for each byte that is not of a UTF-8 character of at most longest bytes. Some servers print
// the labels of a binary column so, and others give the bytes.
func maskBytes(label string, longest int) string {
	var masked strings.Builder
	for label != "" {
		r, size := utf8.DecodeRuneInString(label)
		if r == utf8.RuneError && size == 1 || size > longest {
			masked.WriteString(strings.Repeat("?", size))
		} else {
			masked.WriteRune(r)
		}
		label = label[size:]
	}
	return masked.String()
}

// sameLabel compares two labels of an ENUM or a SET. Either may come from SHOW CREATE TABLE, which prints "?" for a
// character beyond U+FFFF, or in a binary column for each byte of one.
func sameLabel(a, b string) bool {
	const longestPrinted = 3
	if a == b || a == maskBytes(b, longestPrinted) || b == maskBytes(a, longestPrinted) {
		return true
	}
	return slices.EqualFunc([]rune(a), []rune(b), func(x, y rune) bool {
		return x == y || min(x, y) == '?' && max(x, y) > 0xFFFF
	})
}

var integerBytes = map[string]int{"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}

// IntegerBytes returns the width of an integer column, and 0 for any other.
func (c Column) IntegerBytes() int { return integerBytes[c.Type] }

// IsText reports whether the column is a CHAR, VARCHAR or TEXT.
func (c Column) IsText() bool { return c.Type == "char" || c.Type == "varchar" || c.Type == "text" }

// IsBytes reports whether the column is a BINARY, VARBINARY or BLOB.
func (c Column) IsBytes() bool {
	return c.Type == "binary" || c.Type == "varbinary" || c.Type == "blob"
}

func (c Column) isLarge() bool { return c.Type == "text" || c.Type == "blob" }

func (c Column) hasCharset() bool { return c.IsText() || c.Type == "enum" || c.Type == "set" }

// withCharset gives a column that needs a character set this one. Text in the binary set is bytes.
func (c Column) withCharset(charset string) Column {
	if c.IsText() && charset == "binary" {
		c.Type = map[string]string{"char": "binary", "varchar": "varbinary", "text": "blob"}[c.Type]
	}
	c.Charset = ""
	if c.hasCharset() {
		c.Charset = charset
	}
	// A server makes a TEXT or BLOB of a column whose values could be too long for its type.
	if large, ok := map[string]string{"varchar": "text", "varbinary": "blob"}[c.Type]; ok && c.Size*maxBytes(c.Charset) > math.MaxUint16 {
		c.Type = large
	}
	return c
}

// lastRunes lists the character sets that have every character up to one, and no other.
var lastRunes = map[string]rune{
	"ascii": unicode.MaxASCII, "utf8mb3": 0xFFFF, "ucs2": 0xFFFF,
	"utf8mb4": unicode.MaxRune, "utf16": unicode.MaxRune, "utf16le": unicode.MaxRune, "utf32": unicode.MaxRune, "gb18030": unicode.MaxRune,
}

// SurelyHolds reports whether the column's character set is known to have all of a text's characters. Only a server
// knows what a legacy set has beyond ASCII, and swe7 lacks even some of that.
func (c Column) SurelyHolds(text string) bool {
	if last, known := lastRunes[c.Charset]; known {
		return !strings.ContainsFunc(text, func(r rune) bool { return r > last })
	}
	return c.Charset == "binary" || c.Charset != "swe7" && isASCII(text)
}

// maxBytes returns the length of a character set's longest character.
func maxBytes(charset string) int {
	switch charset {
	case "utf8mb4", "utf16", "utf16le", "utf32", "gb18030":
		return 4
	case "utf8mb3", "ujis", "eucjpms":
		return 3
	case "ucs2", "big5", "cp932", "euckr", "gb2312", "gbk", "sjis":
		return 2
	}
	return 1
}

// Charset returns the one spelling of a character set's name, given that or the name of a collation.
func Charset(name string) string {
	name, _, _ = strings.Cut(strings.ToLower(name), "_")
	switch name {
	case "utf8":
		return "utf8mb3"
	case "uca1400", "default": // These leave the choice to the context.
		return ""
	}
	return name
}
