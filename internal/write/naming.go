package write

import (
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// CheckSpelling refuses a target whose name leads to a table only by being reduced, if that belongs to another name.
func CheckSpelling(properties iceberg.Properties, target *route.Target) error {
	if target.Spelling == (route.Spelling{}) {
		return nil
	}
	if err := target.CheckSpelling(ownerOf(properties, target)); err != nil {
		return fmt.Errorf("%w; the table belongs to the first, so if that is no longer in use, run ALTER TABLE %s UNSET TBLPROPERTIES IF EXISTS ('%s', '%s')",
			err, schema.SQLName(target.Name), route.SpellingProperty, owners.WritersProperty)
	}
	return nil
}

// ownerOf returns the spelling that a table belongs to. One with no record of that may still list its sources.
func ownerOf(properties iceberg.Properties, target *route.Target) route.Spelling {
	if text, ok := properties[route.SpellingProperty]; ok {
		return route.ParseSpelling(text)
	}
	var owner route.Spelling
	for _, source := range owners.Of(properties).Writers() {
		database, name, _ := strings.Cut(source, ".")
		spelling := target.SpellingOf(change.Table{Database: database, Name: name})
		if spelling == target.Spelling {
			return spelling
		}
		owner = owner.Or(spelling)
	}
	return owner
}

// naming keeps the rows of a staged job to one spelling of their table's name.
type naming struct {
	// spelling is that of the rows admitted so far, and recorded the table's record when they were.
	spelling route.Spelling
	recorded string

	// A run of rows from one source table to one target shares its verdict.
	target  *route.Target
	source  change.Table
	verdict error
}

// admit returns why a change may not go to a table, which is nil if it does not exist yet.
func (n *naming) admit(view *commit.View, it part.Item) error {
	if it.Target.Spelling == (route.Spelling{}) {
		return nil
	}
	if source := it.Change().Shape.Table; it.Target != n.target || source != n.source {
		n.target, n.source = it.Target, source
		n.verdict = n.judge(view)
	}
	return n.verdict
}

func (n *naming) judge(view *commit.View) error {
	var properties iceberg.Properties
	if view != nil {
		properties = view.Properties
	}
	n.recorded = properties[route.SpellingProperty]
	// A database input's table was judged when it was opened, and takes the record with it through a rename.
	if n.source.Server == "" || !owners.Of(properties).Live(n.source) {
		if err := CheckSpelling(properties, n.target); err != nil {
			return err
		}
	}
	if err := n.target.CheckSpelling(n.spelling); err != nil {
		return err
	}
	n.spelling = n.spelling.Or(n.target.Spelling)
	return nil
}

// properties returns what a table that is created for the rows is to record.
func (n *naming) properties() iceberg.Properties {
	set := iceberg.Properties{}
	n.record(nil, set)
	return set
}

// fits reports whether the rows may join a commit that sets some properties over those of its base.
func (n *naming) fits(base, set iceberg.Properties) bool {
	now := recordAfter(base, set)
	return n.spelling == route.Spelling{} || now == n.recorded || n.spelling.Agrees(route.ParseSpelling(now))
}

// record adds the rows' spelling to such a commit, unless the table has it.
func (n *naming) record(base, set iceberg.Properties) {
	if n.spelling == (route.Spelling{}) {
		return
	}
	now := route.ParseSpelling(recordAfter(base, set))
	if next := n.spelling.Or(now); next != now {
		set[route.SpellingProperty] = next.Property()
	}
}

func recordAfter(base, set iceberg.Properties) string {
	return set.Get(route.SpellingProperty, base[route.SpellingProperty])
}

// namedAlike reports whether two versions of a table belong to the same name.
func namedAlike(a, b *commit.View) bool {
	same := func(key string) bool { return a.Properties[key] == b.Properties[key] }
	return same(route.SpellingProperty) && same(owners.WritersProperty)
}
