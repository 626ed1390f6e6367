package sqlddl

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Session is the context in which a statement ran.
type Session struct {
	// Database is the current database.
	Database string
	// Mode holds the bits of sql_mode.
	Mode uint64
	// ServerCharset is the default for a new database.
	ServerCharset string
	// FoldNames says that the names of databases and tables ignore case.
	FoldNames bool
	MariaDB   bool
	// ImplicitTimestamps says that a TIMESTAMP is NOT NULL unless it is declared NULL.
	ImplicitTimestamps bool
	// Recoded says that text other than ASCII may not have reached the server as it reads here.
	Recoded bool
	// Printed says that the statement is from SHOW CREATE TABLE.
	Printed bool
}

// Bits of sql_mode.
const (
	realAsFloat        = 1 << 0
	ansiQuotes         = 1 << 2
	oracleMode         = 1 << 9
	maxDBMode          = 1 << 12
	noBackslashEscapes = 1 << 20
	emptyIsNull        = 1 << 32 // in MariaDB
	// foreignModes make a server leave table options out of the statements that it writes.
	foreignModes = 0b111_0101_1111 << 8
	strictModes  = 1<<21 | 1<<22
)

// parser is a recursive-descent parser with one token of lookahead. It is a plain value, so trying a reading means
// copying it. After its first error it stands at the end of the statement: every loop then ends, and callers check err once.
type parser struct {
	lexer
	tok token
	err error
}

func newParser(sql string, session Session) *parser {
	p := &parser{lexer: lexer{rest: sql, session: session}}
	p.advance()
	return p
}

func (p *parser) advance() token {
	t := p.tok
	p.tok = p.next()
	return t
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
	p.rest, p.tok = "", token{}
}

func (p *parser) done() bool { return p.tok.kind == end || p.at(";") }

// at reports whether the next token is one of the given keywords or symbols.
func (p *parser) at(choices ...string) bool {
	for _, choice := range choices {
		if (p.tok.kind == word || p.tok.kind == symbol) && strings.EqualFold(p.tok.text, choice) {
			return true
		}
	}
	return false
}

// accept consumes the first of the phrases that comes next, whole. A phrase is words between spaces.
func (p *parser) accept(phrases ...string) bool {
	start := *p
phrases:
	for _, phrase := range phrases {
		for w := range strings.SplitSeq(phrase, " ") {
			if !p.at(w) {
				*p = start
				continue phrases
			}
			p.advance()
		}
		return true
	}
	return false
}

// ahead is accept that consumes nothing.
func (p *parser) ahead(phrases ...string) bool {
	trial := *p
	return trial.accept(phrases...)
}

func (p *parser) expect(phrase string) {
	if !p.accept(phrase) {
		p.fail("expected %s before %q", phrase, p.tok.text)
	}
}

// skip steps over one token, or over a whole group in parentheses.
func (p *parser) skip() {
	for depth := 0; p.tok.kind != end; {
		if p.at("(") {
			depth++
		} else if p.at(")") {
			depth--
		}
		p.advance()
		if depth <= 0 {
			return
		}
	}
}

// atItemEnd reports whether an item of a comma-separated list ends here.
func (p *parser) atItemEnd() bool { return p.done() || p.at(",", ")") }

func (p *parser) skipItem() {
	for !p.atItemEnd() {
		p.skip()
	}
}

func (p *parser) identifier() string {
	if p.tok.kind == end || p.tok.kind == symbol {
		p.fail("expected a name before %q", p.tok.text)
	}
	return p.advance().text
}

func (p *parser) number() int {
	digits := p.advance().text
	n, err := strconv.Atoi(digits)
	if err != nil {
		p.fail("expected a number, not %q", digits)
	}
	return n
}

// fold puts the name of a database or a table in lower case, if the server ignores case in them.
func (p *parser) fold(name string) string {
	if p.session.FoldNames {
		return strings.ToLower(name)
	}
	return name
}

// name reads a table's name, which is in the current database unless it names another.
func (p *parser) name() Name {
	p.accept(".") // An old spelling of the current database.
	database, table := p.session.Database, p.identifier()
	if p.accept(".") {
		database, table = table, p.identifier()
	}
	return Name{p.fold(database), p.fold(table)}
}

// column reads a column's name, which older servers let its table's precede.
func (p *parser) column() string {
	p.accept(".")
	name := p.identifier()
	for p.accept(".") {
		name = p.identifier()
	}
	return name
}

// skipWait steps over MariaDB's lock timeout.
func (p *parser) skipWait() {
	if !p.accept("NOWAIT") && p.accept("WAIT") {
		p.advance()
	}
}

// atDefaultCharset reports whether the next clause gives DEFAULT as a character set or a collation.
func (p *parser) atDefaultCharset() bool {
	trial := *p
	return trial.accept(charsetClauses...) && trial.accept("= DEFAULT", "DEFAULT")
}

var errUnsureCharset = errors.New("servers differ in the character set that it means")

var charsetClauses = []string{"CHARACTER SET", "CHAR SET", "CHARSET", "COLLATE"}

// charset reads a CHARACTER SET or COLLATE clause into *into, if one comes next.
func (p *parser) charset(into *string) bool {
	if !p.accept(charsetClauses...) {
		return false
	}
	p.accept("=")
	if charset := Charset(p.identifier()); charset != "" {
		*into = charset
	}
	return true
}

// skipPast consumes tokens up to and including a phrase, or to the end if there is none.
func (p *parser) skipPast(phrase string) {
	for !p.done() && !p.accept(phrase) {
		p.advance()
	}
}
