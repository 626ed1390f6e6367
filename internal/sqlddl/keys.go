package sqlddl

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Index is an index other than the primary key.
type Index struct {
	Name string `json:"name"`
	// Columns is nil if a part of the index is an expression.
	Columns []string `json:"columns,omitempty"`
	// Prefixes gives, by column, the length of each part that takes only the start of its values.
	Prefixes map[string]int `json:"prefixes,omitempty"`
}

// indexClause is an index as a statement gives it. Without a Name, the server makes one from stem.
type indexClause struct {
	Index
	unique bool
	stem   string
	// foreign marks the index that a foreign key gets unless another serves.
	foreign bool
}

// keys is the keys that a statement declares.
type keys struct {
	primary []string
	// keepPrimary says that primary applies only to a table that has none.
	keepPrimary bool
	indexes     []indexClause
	// cascades says that a foreign key changes this table's rows when its parent's change.
	cascades bool
}

// declare takes in the keys that are part of a column's definition.
func (k *keys) declare(d definition) {
	if d.primary {
		k.primary, k.keepPrimary = []string{d.Name}, d.ifMissing
	} else if d.unique {
		k.add(indexClause{Index: Index{Columns: []string{d.Name}}, unique: true, stem: d.Name}, d.ifMissing)
	}
}

// add records an index. With IF NOT EXISTS and no name, the server names it after its first column and adds no suffix.
func (k *keys) add(index indexClause, ifMissing bool) {
	if ifMissing {
		index.Name = cmp.Or(index.Name, index.stem)
	}
	k.indexes = append(k.indexes, index)
}

func (p *parser) atConstraint() bool {
	return p.at("CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "KEY", "INDEX", "FULLTEXT", "SPATIAL") ||
		p.ahead("PERIOD FOR", "PERIOD IF NOT EXISTS FOR", "VECTOR KEY", "VECTOR INDEX")
}

// constraint reads an index or a constraint.
func (p *parser) constraint(k *keys) {
	var name string
	if p.accept("CONSTRAINT IF NOT EXISTS", "CONSTRAINT") && !p.atConstraint() {
		name = p.identifier()
	}
	switch {
	case p.accept("PRIMARY KEY"):
		k.keepPrimary = p.accept("IF NOT EXISTS")
		k.primary = p.keyParts().Columns
	case p.at("UNIQUE", "FOREIGN", "KEY", "INDEX", "FULLTEXT", "SPATIAL", "VECTOR"):
		unique, foreign := p.at("UNIQUE"), p.at("FOREIGN")
		p.accept("UNIQUE", "FOREIGN", "FULLTEXT", "SPATIAL", "VECTOR")
		p.accept("KEY", "INDEX")
		ifMissing := p.accept("IF NOT EXISTS")
		if !p.at("(", "USING") && (name == "" || !foreign) {
			name = p.identifier()
		}
		index := p.keyParts()
		index.Name, index.unique, index.foreign = name, unique, foreign
		k.add(index, ifMissing)
	}
	for !p.atItemEnd() {
		if p.accept("CASCADE", "SET NULL") {
			k.cascades = true
		} else {
			p.skip()
		}
	}
}

// keyParts reads the next list in parentheses.
func (p *parser) keyParts() (index indexClause) {
	p.skipPast("(")
	opaque := false
	for more := true; more; more = p.accept(",") {
		column := "functional_index"
		if p.at("(") {
			opaque = true
		} else {
			column = p.identifier()
			if p.accept("(") {
				index.setPrefix(column, p.number())
				p.expect(")")
			}
		}
		opaque = opaque || p.at("WITHOUT")
		index.stem = cmp.Or(index.stem, column)
		index.Columns = append(index.Columns, column)
		p.skipItem()
	}
	p.expect(")")
	if opaque {
		index.Index = Index{}
	}
	return index
}

func (i *Index) setPrefix(column string, length int) {
	if i.Prefixes == nil {
		i.Prefixes = map[string]int{}
	}
	i.Prefixes[column] = length
}

// setKeys gives the table its keys, in the columns' own spelling. With no primary key, the first unique
// index that can hold no NULL stands in for one, as it does in the server.
func (t *Table) setKeys(k keys) error {
	for _, name := range k.primary {
		i := t.Index(name)
		if i < 0 {
			return fmt.Errorf("key column %s does not exist", name)
		}
		t.Key = append(t.Key, t.Columns[i].Name)
		t.Columns[i].NotNull = true
	}
	taken := map[string]bool{"primary": true}
	for _, d := range k.indexes {
		// A name is given twice only by IF NOT EXISTS, or when a proxy repeats a statement.
		if taken[strings.ToLower(d.Name)] || d.foreign && k.serves(d.Columns) {
			continue
		}
		index, err := t.resolveIndex(d, taken)
		if err != nil {
			return err
		}
		taken[strings.ToLower(index.Name)] = true
		if d.unique {
			t.Unique = append(t.Unique, index)
		} else {
			t.Plain = append(t.Plain, index)
		}
	}
	slices.SortStableFunc(t.Unique, func(a, b Index) int { return t.rank(a) - t.rank(b) })
	if t.Key == nil && t.Unique != nil && t.rank(t.Unique[0]) == 0 {
		t.Key, t.Promoted = t.Unique[0].Columns, true
	}
	return nil
}

// serves reports whether an index starts with a foreign key's columns.
func (k *keys) serves(columns []string) bool {
	starts := func(parts []string) bool {
		return slices.EqualFunc(parts[:min(len(parts), len(columns))], columns, strings.EqualFold)
	}
	return starts(k.primary) || slices.ContainsFunc(k.indexes, func(d indexClause) bool { return !d.foreign && starts(d.Columns) })
}

// resolveIndex names an index as the server does, and forgets each prefix that takes its whole column.
func (t *Table) resolveIndex(d indexClause, taken map[string]bool) (Index, error) {
	index := Index{Name: d.Name}
	for _, name := range d.Columns {
		i := t.Index(name)
		if i < 0 {
			return index, fmt.Errorf("key column %s does not exist", name)
		}
		c := t.Columns[i]
		index.Columns = append(index.Columns, c.Name)
		if length := d.Prefixes[name]; length > 0 && (c.IsText() || c.IsBytes()) && (length < c.Size || c.isLarge()) {
			index.setPrefix(c.Name, length)
		}
	}
	if index.Name == "" {
		index.Name = d.stem
		for n := 2; taken[strings.ToLower(index.Name)]; n++ {
			index.Name = d.stem + "_" + strconv.Itoa(n)
		}
	}
	return index, nil
}

// rank gives a unique index's place in the order in which the server sorts them. One of rank 0 covers whole columns
// that are NOT NULL, and so can be the table's key.
func (t *Table) rank(index Index) int {
	const partial, nullable, hashed = 1, 2, 4
	rank := 0
	if index.Columns == nil {
		rank = nullable
	}
	for _, name := range index.Columns {
		c := t.Columns[t.Index(name)]
		if index.Prefixes[name] > 0 {
			rank |= partial
		} else if c.isLarge() {
			rank |= hashed
		}
		if !c.NotNull {
			rank |= nullable
		}
	}
	return rank
}

// newKeys returns the keys that the table has after the statement.
func (a *AlterTable) newKeys(old *Table, columns []newColumn) keys {
	var k keys
	if !old.Promoted && !a.drops("PRIMARY") {
		k.primary = followIndex(Index{Columns: old.Key}, columns).Columns
	}
	if k.primary == nil || a.primary != nil && !a.keepPrimary {
		k.primary = a.primary
	}
	for i, index := range slices.Concat(old.Unique, old.Plain) {
		kept := followIndex(index, columns)
		if a.drops(index.Name) || kept.Columns == nil && index.Columns != nil {
			continue
		}
		for _, names := range a.renamed {
			if strings.EqualFold(names[0], index.Name) {
				kept.Name = names[1]
			}
		}
		k.indexes = append(k.indexes, indexClause{Index: kept, unique: i < len(old.Unique)})
	}
	k.indexes = append(k.indexes, a.indexes...)
	return k
}

// followIndex returns an index with its columns' new names, and without those that are dropped.
func followIndex(index Index, columns []newColumn) Index {
	kept := Index{Name: index.Name}
	for _, name := range index.Columns {
		i := slices.IndexFunc(columns, func(s newColumn) bool { return s.origin != nil && s.origin.Name == name })
		if i < 0 { // A column that is dropped and added again keeps its place in indexes.
			i = slices.IndexFunc(columns, func(s newColumn) bool { return s.origin == nil && strings.EqualFold(s.Name, name) })
		}
		if i < 0 {
			continue
		}
		kept.Columns = append(kept.Columns, columns[i].Name)
		if length := index.Prefixes[name]; length > 0 {
			kept.setPrefix(columns[i].Name, length)
		}
	}
	return kept
}

func (a *AlterTable) drops(index string) bool {
	return slices.ContainsFunc(a.dropped, func(name string) bool { return strings.EqualFold(name, index) })
}
