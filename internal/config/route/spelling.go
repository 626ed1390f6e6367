package route

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// SpellingProperty holds, as JSON, the Spelling of the name that a table belongs to.
const SpellingProperty = "dlc-connect.name.v1"

// Spelling is a table's name as it was before it was reduced for the catalog. A part that the configuration gives
// outright, as the catalog has it, is empty: that can mean no other table, and so agrees with any spelling.
// Where names are not reduced, both parts are empty.
type Spelling struct {
	Namespace string `json:"namespace,omitempty"`
	Table     string `json:"table,omitempty"`
}

// ParseSpelling reads the value of SpellingProperty. One that is missing or damaged agrees with any.
func ParseSpelling(text string) (s Spelling) {
	_ = json.Unmarshal([]byte(text), &s)
	return s
}

// Property returns the value of SpellingProperty.
func (s Spelling) Property() string {
	text, _ := json.Marshal(s) // It holds nothing that can fail.
	return string(text)
}

// Or fills in the empty parts from another spelling.
func (s Spelling) Or(other Spelling) Spelling {
	return Spelling{cmp.Or(s.Namespace, other.Namespace), cmp.Or(s.Table, other.Table)}
}

// Agrees reports whether two spellings may be of one name.
func (s Spelling) Agrees(other Spelling) bool { return s.Or(other) == other.Or(s) }

// spell returns the spelling of a name that the rule has given. The letter case of what the configuration itself
// says is left out, so that an edit to it changes nothing.
func (r *Rule) spell(name lake.Name) Spelling {
	part := func(t Template, prefix, text, suffix string) string {
		if !r.literal(t) {
			return strings.ToLower(prefix) + text + strings.ToLower(suffix)
		}
		if whole := strings.ToLower(prefix + text + suffix); whole != legal(whole) {
			return whole
		}
		return ""
	}
	return Spelling{part(r.Namespace, "", name.Namespace, ""), part(r.Table, r.Prefix, name.Table, r.Suffix)}
}

// clashesAtOnce reports whether the router itself refuses two targets of one table. Otherwise that is left to the
// table's record, since the name that comes first in a run need not be the one that the table belongs to.
func (t *Target) clashesAtOnce(other *Target) bool {
	return t.given != other.given && (t.rule.namesOneTable() || other.rule.namesOneTable() || t.Spelling.Agrees(other.Spelling))
}

func clash(a, b, table lake.Name) error {
	return fmt.Errorf("%q and %q would both be the table %s, since the catalog allows only a-z, 0-9 and _ in names: "+
		"give one of them another `table` in `routes`", a, b, table)
}

// CheckSpelling refuses a target whose table belongs to another spelling.
func (t *Target) CheckSpelling(owner Spelling) error {
	if t.Spelling.Agrees(owner) {
		return nil
	}
	return clash(lake.Name(owner.Or(Spelling(t.Name))), t.given, t.Name)
}

// SpellingOf returns the spelling by which the routes lead a source table to this target's table. It is empty if they
// lead elsewhere, or if that depends on a message.
func (t *Target) SpellingOf(source change.Table) Spelling {
	if rule := t.router.Rule(source); rule.Namespace.Eval != nil || rule.Table.Eval != nil {
		return Spelling{}
	}
	if other, _ := t.router.Target(source, nil); other != nil && other.Name == t.Name {
		return other.Spelling
	}
	return Spelling{}
}
