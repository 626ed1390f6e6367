package sqlddl

import (
	"slices"
	"strings"
)

// Statement is one of this package's statement types.
type Statement interface{ touches(Name) bool }

// CreateDatabase makes a database, or with Alter set changes its default character set.
type CreateDatabase struct {
	// Charset is empty if the statement does not settle it.
	Name, Charset      string
	IfNotExists, Alter bool
	// Replace says that a database of that name is dropped first.
	Replace bool
}

// DropDatabase drops a database and its tables.
type DropDatabase struct{ Name string }

// DropTables drops tables.
type DropTables struct{ Names []Name }

// Truncate empties a table.
type Truncate struct{ Name Name }

// Rename is one step of Renames.
type Rename struct{ From, To Name }

// Renames renames tables one after another, as a single change.
type Renames struct{ Steps []Rename }

// DML changes rows without row events, because its session did not log in row format.
type DML struct {
	// Names holds whatever may be a table that it writes.
	Names []Name
}

// DropCode drops or replaces views, a stored function or a trigger.
type DropCode struct {
	Names   []Name
	Trigger bool
}

// Touches reports whether a statement, which may be nil, is DDL that may make, change, empty, rename or drop a table.
func Touches(s Statement, name Name) bool { return s != nil && s.touches(name) }

func (DML) touches(Name) bool                   { return false }
func (DropCode) touches(Name) bool              { return false }
func (s CreateDatabase) touches(name Name) bool { return s.Replace && s.Name == name.Database }
func (s DropDatabase) touches(name Name) bool   { return s.Name == name.Database }
func (s DropTables) touches(name Name) bool     { return slices.Contains(s.Names, name) }
func (s Truncate) touches(name Name) bool       { return s.Name == name }
func (c *CreateTable) touches(name Name) bool   { return c.Name == name }

func (s Renames) touches(name Name) bool {
	return slices.ContainsFunc(s.Steps, func(step Rename) bool { return step.From == name || step.To == name })
}

func (a *AlterTable) touches(name Name) bool {
	return a.Name == name || a.RenameTo != nil && *a.RenameTo == name || a.Partner != nil && *a.Partner == name
}

// Parse reads a statement that the server has run. It returns nil for one that affects no table's
// definition or rows. What it cannot read of a CREATE or ALTER TABLE is reported when that is applied.
func Parse(sql string, session Session) Statement {
	p := newParser(sql, session)
	if p.accept("SET STATEMENT") {
		for !p.done() && !p.accept("FOR") {
			p.skip()
		}
	}
	p.accept("ANALYZE FORMAT = JSON", "ANALYZE") // MariaDB runs the statement that it analyzes.
	switch {
	case p.accept("CREATE"):
		return p.create()
	case p.accept("ALTER DATABASE", "ALTER SCHEMA"):
		return p.database(CreateDatabase{Alter: true})
	case p.accept("ALTER"):
		return p.alter()
	case p.accept("DROP DATABASE", "DROP SCHEMA"):
		p.accept("IF EXISTS")
		return DropDatabase{p.fold(p.identifier())}
	case p.accept("DROP TABLE", "DROP TABLES"):
		return DropTables{p.dropList()}
	case p.ahead("DROP VIEW", "DROP FUNCTION", "DROP TRIGGER"):
		return p.dropCode()
	case p.accept("DROP INDEX"):
		return p.dropIndex()
	case p.accept("TRUNCATE"):
		p.accept("TABLE")
		return Truncate{p.name()}
	case p.accept("RENAME TABLE", "RENAME TABLES"):
		return p.renames()
	case p.accept("INSERT", "REPLACE"):
		for p.at("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO") {
			p.advance()
		}
		return DML{[]Name{p.name()}}
	case p.accept("UPDATE", "DELETE", "LOAD", "WITH"):
		return p.everyName()
	case p.accept("SELECT"): // the call of a function that writes
		return DML{}
	}
	return nil
}

func (p *parser) create() Statement {
	replace := p.accept("OR REPLACE")
	switch {
	case p.accept("DATABASE", "SCHEMA"):
		return p.database(CreateDatabase{Replace: replace, IfNotExists: p.accept("IF NOT EXISTS")})
	case p.accept("TABLE"):
		return p.createTable(replace)
	case p.accept("UNIQUE INDEX"):
		return p.createIndex(true, replace)
	case p.accept("INDEX", "FULLTEXT INDEX", "SPATIAL INDEX", "VECTOR INDEX"):
		return p.createIndex(false, replace)
	case replace:
		return p.dropCode()
	}
	return nil
}

func (p *parser) database(d CreateDatabase) Statement {
	// ALTER may leave the name out, and a database may be called after an option, so both readings are tried.
	unnamed := *p
	if charset, ok := unnamed.databaseOptions(); d.Alter && ok {
		d.Name = p.fold(p.session.Database)
		return d.with(charset, p.session)
	}
	d.Name = p.fold(p.identifier())
	charset, ok := p.databaseOptions()
	if !ok {
		return d
	}
	return d.with(charset, p.session)
}

// with completes the statement with the character set that it gives, if any.
func (s CreateDatabase) with(charset *string, session Session) Statement {
	switch {
	case charset != nil:
		s.Charset = *charset
	case s.Alter:
		return nil
	default:
		s.Charset = session.ServerCharset
	}
	return s
}

// databaseOptions reads the rest of a statement, and reports whether all of it was understood. The character
// set is nil if no clause is about it, and empty if the clauses leave it to the server.
func (p *parser) databaseOptions() (charset *string, ok bool) {
	unsure := false
	for !p.done() {
		p.accept("DEFAULT")
		unsure = unsure || p.atDefaultCharset()
		var named string
		switch {
		case p.charset(&named):
			if charset == nil || named != "" {
				charset = &named
			}
		case p.accept("COMMENT", "ENCRYPTION"):
			p.accept("=")
			if p.advance().kind != text {
				return nil, false
			}
		case p.accept("READ ONLY =", "READ ONLY", "UPGRADE DATA DIRECTORY"):
			p.advance()
		default:
			return nil, false
		}
	}
	if unsure {
		charset = new("")
	}
	return charset, p.err == nil
}

// dropList reads the names after DROP and the kind of object.
func (p *parser) dropList() (names []Name) {
	p.accept("IF EXISTS")
	for more := true; more; more = p.accept(",") {
		names = append(names, p.name())
	}
	return names
}

// dropCode steps over clauses such as DEFINER. It returns nil for another kind of object.
func (p *parser) dropCode() Statement {
	for !p.done() && !p.at("PROCEDURE", "EVENT", "USER") {
		trigger := p.at("TRIGGER")
		if p.accept("VIEW", "FUNCTION", "TRIGGER") {
			return DropCode{p.dropList(), trigger}
		}
		p.skip()
	}
	return nil
}

// Words returns a statement's keywords and identifiers, in lower case.
func Words(sql string, session Session) map[string]bool {
	words := map[string]bool{}
	for p := newParser(sql, session); p.tok.kind != end; p.advance() {
		if p.tok.kind == word || p.tok.kind == quoted {
			words[strings.ToLower(p.tok.text)] = true
		}
	}
	return words
}

func (p *parser) dropIndex() Statement {
	p.accept("IF EXISTS")
	index := p.identifier()
	p.expect("ON")
	return &AlterTable{Name: p.name(), dropped: []string{index}, err: p.err}
}

func (p *parser) createIndex(unique, replace bool) Statement {
	p.accept("IF NOT EXISTS")
	name := p.identifier()
	p.skipPast("ON")
	a := &AlterTable{Name: p.name()}
	if replace {
		a.dropped = []string{name}
	}
	index := p.keyParts()
	index.Name, index.unique = name, unique
	a.indexes = []indexClause{index}
	a.err = p.err
	return a
}

func (p *parser) renames() Statement {
	p.accept("IF EXISTS")
	var renames Renames
	for more := true; more; more = p.accept(",") {
		from := p.name()
		p.skipWait()
		p.expect("TO")
		renames.Steps = append(renames.Steps, Rename{from, p.name()})
	}
	return renames
}

// everyName collects the names before the part of a statement that only reads.
func (p *parser) everyName() Statement {
	var dml DML
	for !p.done() && !p.at("SET", "WHERE") {
		trial := *p
		trial.advance()
		keyword := p.at("FROM", "JOIN", "ON", "USING", "AS", "IGNORE", "LOW_PRIORITY")
		if (p.tok.kind == word || p.tok.kind == quoted) && !keyword && !trial.ahead(". *") {
			dml.Names = append(dml.Names, p.name())
		} else {
			p.advance()
		}
	}
	return dml
}
