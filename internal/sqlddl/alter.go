package sqlddl

import (
	"slices"
	"strings"
)

// AlterTable changes a table's definition.
type AlterTable struct {
	Name Name
	// RenameTo, if not nil, is the table's name afterwards.
	RenameTo *Name
	// Partner, if not nil, is a second table that rows are moved to or from.
	Partner *Name

	edits []edit
	keys
	// dropped names indexes, and renamed gives their old and new names.
	dropped []string
	renamed [][2]string
	// charset is the new default, and convert the character set that all columns take.
	charset, convert string
	// unsure says that a character set depends on the server's version or on its state.
	unsure    bool
	engine    string
	versioned *bool
	rewrites  bool
	// setsDefault says that a clause may change the default of a column that another adds.
	setsDefault bool
	strict      bool
	err         error
}

// edit is one clause about a column. With no old name it adds, with a definition it redefines, with a
// new name it renames, and with neither it drops.
type edit struct {
	old, rename string
	definition  *definition
}

// Copying returns the statement as an online schema change runs it: on an empty copy, which INSERT IGNORE then fills.
// A value that does not fit is then converted, and a row that violates a new unique key is left out.
func (a *AlterTable) Copying() *AlterTable {
	c := *a
	c.strict = false
	c.rewrites = a.rewrites || slices.ContainsFunc(a.indexes, func(d indexClause) bool { return d.unique }) || a.primary != nil
	return &c
}

func (p *parser) alter() Statement {
	ignore := p.accept("ONLINE IGNORE", "IGNORE")
	p.accept("ONLINE")
	if !p.accept("TABLE") {
		return p.dropCode()
	}
	p.accept("IF EXISTS")
	// IGNORE deletes the rows that violate a new unique key.
	a := &AlterTable{Name: p.name(), rewrites: ignore, strict: p.session.Mode&strictModes != 0}
	p.skipWait()
	for more := true; more; more = p.accept(",") {
		p.clause(a)
		p.options(a)
	}
	a.err = p.err
	return a
}

// clause reads one clause of an ALTER TABLE. It consumes nothing of one that it does not know.
func (p *parser) clause(a *AlterTable) {
	switch {
	case p.accept("ADD SYSTEM VERSIONING"):
		a.versioned = new(true)
	case p.accept("DROP SYSTEM VERSIONING"):
		a.versioned = new(false)
	case p.accept("DROP PARTITION", "TRUNCATE PARTITION", "DISCARD", "IMPORT"):
		a.rewrites = true
		p.skipRest()
	case p.accept("EXCHANGE PARTITION", "CONVERT PARTITION"), p.ahead("CONVERT TABLE"):
		p.skipPast("TABLE")
		a.rewrites = true
		a.Partner = new(p.name())
		p.skipRest()
	case p.ahead("ADD PARTITION", "ORDER BY"),
		p.at("REORGANIZE", "COALESCE", "ANALYZE", "CHECK", "OPTIMIZE", "REBUILD", "REPAIR"):
		p.skipRest()
	case p.accept("ADD"):
		p.add(a)
	case p.accept("DROP PRIMARY KEY"):
		a.dropped = append(a.dropped, "PRIMARY")
	case p.accept("DROP INDEX", "DROP KEY", "DROP CONSTRAINT"):
		p.accept("IF EXISTS")
		a.dropped = append(a.dropped, p.identifier())
	case p.accept("RENAME INDEX", "RENAME KEY"):
		p.accept("IF EXISTS")
		old := p.identifier()
		p.expect("TO")
		a.renamed = append(a.renamed, [2]string{old, p.identifier()})
	case p.ahead("DROP FOREIGN", "DROP CHECK", "DROP PERIOD FOR", "ALTER"):
		a.setsDefault = a.setsDefault || p.at("ALTER")
		p.skipItem()
	case p.acceptOnColumn("DROP"):
		a.edits = append(a.edits, edit{old: p.column()})
	case p.acceptOnColumn("CHANGE"):
		old := p.column()
		a.edits = append(a.edits, edit{old: old, definition: new(p.definition(&a.keys, false))})
	case p.acceptOnColumn("MODIFY"):
		d := p.definition(&a.keys, false)
		a.edits = append(a.edits, edit{old: d.Name, definition: &d})
	case p.ahead("RENAME COLUMN") && p.acceptOnColumn("RENAME"):
		old := p.identifier()
		p.expect("TO")
		a.edits = append(a.edits, edit{old: old, rename: p.identifier()})
	case p.accept("RENAME"):
		p.accept("TO", "AS", "=")
		a.RenameTo = new(p.name())
	case p.accept("CONVERT TO"):
		a.unsure = a.unsure || p.atDefaultCharset()
		p.charset(&a.convert)
		if !p.atDefaultCharset() && p.accept("COLLATE") {
			p.advance()
		}
	}
}

// acceptOnColumn consumes a verb, and the optional COLUMN and IF EXISTS after it.
func (p *parser) acceptOnColumn(verb string) bool {
	if !p.accept(verb) {
		return false
	}
	p.accept("COLUMN")
	p.accept("IF EXISTS")
	return true
}

func (p *parser) skipRest() { p.rest, p.tok = "", token{} }

// add reads the columns and constraints after ADD.
func (p *parser) add(a *AlterTable) {
	p.accept("COLUMN")
	ifMissing := p.accept("IF NOT EXISTS")
	list := p.accept("(")
	for more := true; more; more = list && p.accept(",") {
		if p.atConstraint() {
			p.constraint(&a.keys)
		} else {
			a.edits = append(a.edits, edit{definition: new(p.definition(&a.keys, ifMissing))})
		}
	}
	if list {
		p.expect(")")
	}
}

// options reads table options, up to the next clause.
func (p *parser) options(a *AlterTable) {
	for !p.atItemEnd() {
		switch {
		case p.atDefaultCharset():
			a.unsure = true
			p.charset(&a.charset)
		case p.accept("WITH SYSTEM VERSIONING"):
			a.versioned = new(true)
		case p.charset(&a.charset):
		case p.accept("ENGINE =", "ENGINE"):
			a.engine = p.identifier()
			a.rewrites = a.rewrites || strings.EqualFold(a.engine, "BLACKHOLE")
		default:
			p.skip()
		}
	}
}
