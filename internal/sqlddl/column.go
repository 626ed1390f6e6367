package sqlddl

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// spellings lists every name of each type. Where one phrase begins another, the longer comes first.
var spellings = []struct {
	names  string
	column Column
}{
	{"tinyint,int1,bool,boolean", Column{Type: "tinyint"}},
	{"smallint,int2", Column{Type: "smallint"}},
	{"mediumint,int3,middleint", Column{Type: "mediumint"}},
	{"int,integer,int4", Column{Type: "int"}},
	{"bigint,int8", Column{Type: "bigint"}},
	{"serial", Column{Type: "bigint", Unsigned: true, NotNull: true, Serial: true}},
	{"decimal,dec,numeric,fixed", Column{Type: "decimal", Size: 10}},
	{"float,float4", Column{Type: "float"}},
	{"double precision,double,float8,real", Column{Type: "double"}},
	{"bit", Column{Type: "bit", Size: 1}},
	{"year,sql_tsi_year", Column{Type: "year"}},
	{"date", Column{Type: "date"}},
	{"time", Column{Type: "time"}},
	{"datetime", Column{Type: "datetime"}},
	{"timestamp", Column{Type: "timestamp"}},
	{"varchar,varcharacter,char varying,character varying", Column{Type: "varchar"}},
	{"char,character", Column{Type: "char", Size: 1}},
	{
		"nvarchar,nchar varchar,nchar varcharacter,nchar varying," +
			"national varchar,national varcharacter,national char varying,national character varying",
		Column{Type: "varchar", Charset: "utf8mb3"},
	},
	{"nchar,national char,national character", Column{Type: "char", Size: 1, Charset: "utf8mb3"}},
	{"binary", Column{Type: "binary", Size: 1}},
	{"varbinary", Column{Type: "varbinary"}},
	{"tinyblob", Column{Type: "blob", Size: 1<<8 - 1}},
	{"blob", Column{Type: "blob", Size: 1<<16 - 1}},
	{"mediumblob,long varbinary", Column{Type: "blob", Size: 1<<24 - 1}},
	{"longblob", Column{Type: "blob", Size: longest}},
	{"tinytext", Column{Type: "text", Size: 1<<8 - 1}},
	{"text", Column{Type: "text", Size: 1<<16 - 1}},
	{"mediumtext,long varchar,long varcharacter,long char varying,long character varying,long", Column{Type: "text", Size: 1<<24 - 1}},
	{"longtext", Column{Type: "text", Size: longest}},
	{"enum", Column{Type: "enum"}},
	{"set", Column{Type: "set"}},
	{"json", Column{Type: "json"}},
	{
		"geometry,point,linestring,polygon,multipoint,multilinestring,multipolygon,geometrycollection,geomcollection",
		Column{Type: "geometry"},
	},
	{"vector", Column{Type: "vector"}},
	{"uuid", Column{Type: "uuid"}},
	{"inet4", Column{Type: "inet4"}},
	{"inet6", Column{Type: "inet6"}},
}

const longest = 1<<31 - 1

// definition is a column as one statement declares it, with the attributes that the table's definition does not keep.
type definition struct {
	Column
	primary, unique, generated bool
	// hasDefault says that the default is not NULL.
	hasDefault bool
	// literal is the default, if that is a plain one.
	literal      token
	zerofill     bool
	explicitNull bool
	versioned    bool
	// ifMissing says that the column and its keys are added only if the table lacks them.
	ifMissing bool
	first     bool
	after     string
}

// resolve returns the column as it is in a table with the given default character set.
func (d definition) resolve(tableCharset string) Column {
	c := d.withCharset(cmp.Or(d.Charset, tableCharset))
	if last, known := lastRunes[c.Charset]; known {
		// A server puts "?" for each character of a label that the set lacks.
		c.Labels = slices.Clone(c.Labels)
		for i, label := range c.Labels {
			c.Labels[i] = strings.Map(func(r rune) rune {
				if r > last {
					return '?'
				}
				return r
			}, label)
		}
	}
	return c
}

// fills reports whether adding the column gives existing rows a value. A bare TIMESTAMP does so unless
// explicit_defaults_for_timestamp is on.
func (d definition) fills() bool {
	return d.NotNull || d.hasDefault || d.generated || d.Serial || d.Type == "timestamp" && !d.explicitNull
}

func (p *parser) definition(k *keys, ifMissing bool) definition {
	name := p.column()
	d := definition{Column: p.dataType(), ifMissing: ifMissing}
	d.Name = name
	d.unique = d.Serial
	for !p.atItemEnd() && !p.ahead("PARTITION BY", "REMOVE PARTITIONING") {
		p.attribute(&d)
	}
	if d.Type == "timestamp" && p.session.ImplicitTimestamps && !d.explicitNull && !d.generated {
		d.NotNull = true
	}
	d.Unpadded = d.Unsigned && !d.zerofill
	k.declare(d)
	return d
}

// respellType replaces a type's name that sql_mode, or MariaDB's schema before it, gives another meaning.
func (p *parser) respellType() {
	mode := p.session.Mode
	schemaMode := mode
	switch {
	case p.accept("mariadb_schema ."):
		schemaMode = 0
	case p.accept("oracle_schema ."):
		schemaMode = oracleMode
	case p.accept("maxdb_schema ."):
		schemaMode = maxDBMode
	}
	oracle := p.session.MariaDB && mode&oracleMode != 0
	switch {
	case p.at("real") && mode&realAsFloat != 0:
		p.tok.text = "float"
	case p.at("date") && p.session.MariaDB && schemaMode&oracleMode != 0, p.at("timestamp") && schemaMode&maxDBMode != 0:
		p.tok.text = "datetime"
	case !oracle:
	case p.ahead("number ("):
		p.tok.text = "decimal"
	case p.at("number"):
		p.tok.text = "double"
	case p.at("varchar2"):
		p.tok.text = "varchar"
	case p.at("raw"):
		p.tok.text = "varbinary"
	case p.at("clob"):
		p.tok.text = "longtext"
	case p.at("blob") && !p.ahead("blob ("):
		p.tok.text = "longblob"
	}
}

func (p *parser) dataType() Column {
	p.respellType()
	for _, spelling := range spellings {
		if !p.accept(strings.Split(spelling.names, ",")...) {
			continue
		}
		c := spelling.column
		if c.Type == "json" && p.session.MariaDB {
			return Column{Type: "text", Size: longest, Charset: "utf8mb4"}
		}
		if p.accept("(") {
			p.arguments(&c)
			p.expect(")")
		}
		return c
	}
	p.fail("unknown column type %q", p.tok.text)
	return Column{}
}

// arguments reads what is in parentheses after a type's name. Display widths are dropped.
func (p *parser) arguments(c *Column) {
	if c.Type == "enum" || c.Type == "set" {
		for more := true; more; more = p.accept(",") {
			c.Labels = append(c.Labels, p.label())
		}
		return
	}
	size := p.number()
	switch {
	case p.accept(","):
		c.Scale = p.number()
		c.Size = cmp.Or(size, c.Size)
	case c.Type == "float" && size > 24:
		c.Type = "double"
	case c.Type == "float", c.Type == "year", c.Type == "vector", c.IntegerBytes() > 0, c.Type == "decimal" && size == 0:
	default:
		c.Size = size
	}
}

func (p *parser) label() string {
	t := p.advance()
	raw, isBytes := t.bytesLiteral()
	if isBytes {
		t = token{text, raw}
	}
	if p.session.Printed {
		t.text = maskBytes(t.text, utf8.UTFMax)
	}
	if t.kind != text || !utf8.ValidString(t.text) {
		p.fail("cannot read the ENUM or SET label %q", t.text)
	}
	if p.session.Recoded && !isBytes && !isASCII(t.text) {
		p.fail("the connection's character set may have changed the label %q", t.text)
	}
	return strings.TrimRight(t.text, " ")
}

// attribute reads one attribute of a column, or steps over one token of an attribute that does not matter.
func (p *parser) attribute(d *definition) {
	switch {
	case p.charset(&d.Charset):
	case p.at("UNSIGNED", "ZEROFILL"):
		d.zerofill = d.zerofill || p.at("ZEROFILL")
		p.advance()
		d.Unsigned = d.Type != "year"
	case p.accept("ASCII"):
		d.Charset = "latin1"
	case p.accept("UNICODE"):
		d.Charset = "ucs2"
	case p.accept("BYTE"):
		d.Charset = "binary"
	case p.accept("NOT NULL"):
		d.NotNull = true
	case p.accept("NULL"):
		d.explicitNull = true
		d.NotNull = d.primary
	case p.accept("AUTO_INCREMENT"):
		// A server prints no NULL for such a column, though only that undoes its NOT NULL.
		d.Serial, d.NotNull = true, d.NotNull || !p.session.Printed
	case p.accept("SERIAL DEFAULT VALUE"):
		d.Serial, d.NotNull, d.unique = true, true, true
	case p.accept("DEFAULT NULL"):
		d.literal = token{}
	case p.accept("SET NULL", "SET DEFAULT", "COLUMN_FORMAT DEFAULT", "STORAGE DEFAULT"):
	case p.accept("CONSTRAINT"):
		if !p.at("CHECK") {
			p.advance()
		}
	case p.accept("UNIQUE KEY", "UNIQUE"):
		d.unique = true
	case p.accept("DEFAULT"):
		d.hasDefault, d.literal = true, p.literal()
		p.skip()
	case p.accept("PRIMARY KEY", "KEY"):
		d.primary, d.NotNull = true, true
	case p.accept("AS"):
		d.generated = true
	case p.accept("WITH SYSTEM VERSIONING"):
		d.versioned = true
	case p.accept("REFERENCES"):
		p.name()
	case p.accept("FIRST"):
		d.first = true
	case p.accept("AFTER"):
		d.after = p.identifier()
	default:
		p.skip()
	}
}
