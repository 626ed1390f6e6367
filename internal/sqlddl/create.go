package sqlddl

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// CreateTable makes a table.
type CreateTable struct {
	Name        Name
	IfNotExists bool
	// Replace says that a table of that name is dropped first.
	Replace bool
	// Like, if not nil, is the table whose definition is copied.
	Like *Name
	// Engine is empty when the statement names none.
	Engine string

	columns []definition
	keys
	charset   string
	versioned bool
	err       error
}

// Table returns the definition of a table that is not made Like another.
func (c *CreateTable) Table(databaseCharset string) (*Table, error) {
	if c.err != nil {
		return nil, c.err
	}
	t := &Table{Charset: cmp.Or(c.charset, databaseCharset), Versioned: c.versioned, Remote: isRemote(c.Engine)}
	for _, d := range c.columns {
		t.Columns = append(t.Columns, d.resolve(t.Charset))
		t.Versioned = t.Versioned || d.versioned
	}
	return t, t.finish(c.keys)
}

// Cascades reports whether a foreign key changes the table's rows when its parent's change.
func (c *CreateTable) Cascades() bool { return c.cascades }

// finish sets the keys, and checks that nothing was left unknown.
func (t *Table) finish(k keys) error {
	for _, c := range t.Columns {
		if c.hasCharset() && c.Charset == "" {
			return fmt.Errorf("the character set of column %s is not known", c.Name)
		}
	}
	if len(t.Columns) == 0 {
		return errors.New("the statement lists no columns")
	}
	return t.setKeys(k)
}

func (p *parser) createTable(replace bool) Statement {
	c := &CreateTable{Replace: replace, IfNotExists: p.accept("IF NOT EXISTS")}
	c.Name = p.name()
	if p.accept("LIKE", "( LIKE") {
		like := p.name()
		c.Like = &like
		return c
	}
	// For CREATE TABLE ... SELECT a server logs a statement of its own, which it lays out in this way.
	rewritten := p.at("(") && strings.HasPrefix(p.rest, "\n  ")
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		if p.atConstraint() {
			p.constraint(&c.keys)
		} else {
			c.columns = append(c.columns, p.definition(&c.keys, false))
		}
	}
	p.expect(")")
	for !p.done() {
		switch {
		case p.atDefaultCharset():
			p.fail("%w", errUnsureCharset)
		case p.charset(&c.charset):
		case p.accept("ENGINE =", "ENGINE"):
			c.Engine = p.identifier()
		case p.accept("WITH SYSTEM VERSIONING"):
			c.versioned = true
		case p.ahead("SELECT", "( SELECT", "TABLE", "VALUES ROW", "AS"):
			p.fail("the columns come from a query")
		case p.accept("SHARDKEY ="): // TDSQL's clause names a column, which may be called "engine".
			p.skip()
		default:
			p.skip()
		}
	}
	if rewritten && c.charset == "" && p.session.Mode&foreignModes != 0 {
		p.fail("under its sql_mode the statement does not show its character set")
	}
	c.err = p.err
	return c
}
