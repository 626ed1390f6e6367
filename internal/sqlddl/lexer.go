package sqlddl

import (
	"encoding/hex"
	"math/big"
	"strings"
)

type tokenKind uint8

const (
	end    tokenKind = iota
	word             // a keyword, a number or a bare identifier
	quoted           // an identifier in quotes
	text             // a string literal
	symbol
	bits // the value of a default such as b'101', in decimal
)

type token struct {
	kind tokenKind
	text string
}

// lexer cuts a statement into tokens on demand, so that a long INSERT costs only its first words.
type lexer struct {
	rest    string
	session Session
	// conditional says that the lexer is within /*! ... */, whose content the server runs.
	conditional bool
}

func (l *lexer) next() token {
	l.skipBlanks()
	if l.rest == "" {
		return token{}
	}
	switch c := l.rest[0]; {
	case c == '`', c == '"' && l.session.Mode&ansiQuotes != 0:
		return token{quoted, l.delimited(false)}
	case c == '\'', c == '"':
		return token{text, l.delimited(l.session.Mode&noBackslashEscapes == 0)}
	case isWordByte(c):
		return l.word()
	default:
		return token{symbol, l.take(1)}
	}
}

func isWordByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func (l *lexer) take(n int) string {
	taken := l.rest[:n]
	l.rest = l.rest[n:]
	return taken
}

func (l *lexer) word() token {
	n := 0
	for n < len(l.rest) && isWordByte(l.rest[n]) {
		n++
	}
	w := l.take(n)
	if radix := strings.ToLower(w[:1]); n == 1 && (radix == "x" || radix == "b") && strings.HasPrefix(l.rest, "'") {
		return token{word, "0" + radix + l.delimited(false)}
	}
	return token{word, w}
}

// bytesLiteral returns the bytes of 0x41, x'41', 0b1000001 or b'1000001'.
func (t token) bytesLiteral() (string, bool) {
	if bits, ok := strings.CutPrefix(t.text, "0b"); ok && t.kind == word {
		n, ok := new(big.Int).SetString(bits, 2)
		if !ok || n.Sign() < 0 {
			return "", false
		}
		return string(n.FillBytes(make([]byte, (len(bits)+7)/8))), true
	}
	digits, ok := strings.CutPrefix(t.text, "0x")
	raw, err := hex.DecodeString(digits)
	return string(raw), t.kind == word && ok && err == nil
}

func (l *lexer) skipBlanks() {
	for {
		l.rest = strings.TrimLeft(l.rest, " \t\r\n\f\v")
		switch r := l.rest; {
		case strings.HasPrefix(r, "/*!"), strings.HasPrefix(r, "/*M!") && l.session.MariaDB:
			// The server logs a comment whose version it skipped without the "!".
			_, body, _ := strings.Cut(r, "!")
			l.rest, l.conditional = strings.TrimLeft(body, "0123456789"), true
		case l.conditional && strings.HasPrefix(r, "*/"):
			l.rest, l.conditional = r[2:], false
		case strings.HasPrefix(r, "/*"):
			_, l.rest, _ = strings.Cut(r[2:], "*/")
		case strings.HasPrefix(r, "#"), strings.HasPrefix(r, "--") && (len(r) == 2 || r[2] <= ' '):
			_, l.rest, _ = strings.Cut(r, "\n")
		default:
			return
		}
	}
}

var escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

// delimited reads up to the closing match of the next byte. A doubled delimiter stands for itself.
func (l *lexer) delimited(backslashes bool) string {
	quote := l.take(1)
	var b strings.Builder
	for l.rest != "" {
		c := l.take(1)
		switch {
		case c == quote && !strings.HasPrefix(l.rest, quote):
			return b.String()
		case c == quote:
			l.take(1)
		case c == `\` && backslashes && l.rest != "":
			c = l.take(1)
			if escaped, ok := escapes[c[0]]; ok {
				c = escaped
			}
		}
		b.WriteString(c)
	}
	return b.String()
}
