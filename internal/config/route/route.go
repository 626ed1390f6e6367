// Package route finds the target table of a source table, and the settings with which it is written.
// Start at Router.Target.
package route

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// MaxTables is the most tables that one output writes.
const MaxTables = 10_000

// Template is a configured text that may depend on the message. The zero value is unset.
type Template struct {
	Text string
	// Eval is nil when Text is the value.
	Eval func(message any) (string, error)
	// PerRow says that the value depends on the body, and so may differ among the rows of one message.
	PerRow bool
}

// IsSet reports whether the field was given a value.
func (t Template) IsSet() bool { return t.Text != "" || t.Eval != nil }

// Value returns the text for a message.
func (t Template) Value(message any) (string, error) {
	if t.Eval == nil {
		return t.Text, nil
	}
	return t.Eval(message)
}

// Rule is an entry of `routes`, with what it inherits filled in, or the output's own fields.
type Rule struct {
	// Match is nil for the rule that takes what no other does.
	Match *regexp.Regexp
	Skip  bool
	// Merge is `merge_sources`.
	Merge                     bool
	Namespace, Table, OrderBy Template
	Prefix, Suffix            string
	Settings                  *config.Settings
}

// PerRow reports whether the rule must be applied to each row of a message.
func (r *Rule) PerRow() bool { return r.Namespace.PerRow || r.Table.PerRow || r.OrderBy.PerRow }

var capture = regexp.MustCompile(`\$(\d+|<\w+>)`)

// literal reports whether a template has the same value for every source table and message.
func (r *Rule) literal(t Template) bool {
	return t.Text != "" && t.Eval == nil && (r.Match == nil || !capture.MatchString(t.Text))
}

func (r *Rule) namesOneTable() bool { return r.literal(r.Namespace) && r.literal(r.Table) }

// group returns the index in Match of a reference such as $1 or $<name>, or -1.
func (r *Rule) group(reference string) int {
	if reference[1] == '<' {
		return r.Match.SubexpIndex(reference[2 : len(reference)-1])
	}
	var n int
	if _, err := fmt.Sscan(reference[1:], &n); err != nil || n > r.Match.NumSubexp() {
		return -1
	}
	return n
}

// Validate checks the rule's references to capture groups.
func (r *Rule) Validate() error {
	for _, t := range []Template{r.Namespace, r.Table} {
		for _, reference := range capture.FindAllString(t.Text, -1) {
			if r.Match != nil && t.Eval == nil && r.group(reference) < 0 {
				return fmt.Errorf("%q refers to %s, but `match` has no such group", t.Text, reference)
			}
		}
	}
	return nil
}

func (r *Rule) expand(field string, t Template, fallback string, source change.Table, message any) (string, error) {
	name, err := t.Value(message)
	switch {
	case err != nil:
		return "", fmt.Errorf("`%s` cannot be worked out for this row: %w", field, err)
	case !t.IsSet() && fallback == "":
		return "", fmt.Errorf("the row does not say which %s it belongs in: set `%[1]s`", field)
	case !t.IsSet():
		name = fallback
	case t.Eval == nil && r.Match != nil:
		groups := r.Match.FindStringSubmatch(source.Qualified())
		name = capture.ReplaceAllStringFunc(name, func(reference string) string { return groups[r.group(reference)] })
	}
	// An interpolation spells what is missing as null.
	if name == "" || name == "null" && t.Eval != nil {
		return "", fmt.Errorf("`%s` is %s, which is empty for this row: give the row what it refers to, or a default with .or(\"name\")", field, t.Text)
	}
	return name, nil
}

// Target is where rows go. It is shared and must not be changed.
type Target struct {
	Name     lake.Name
	Settings *config.Settings
	// Fixed says that the configuration names this one table.
	Fixed bool
	// Spelling tells apart the names that are reduced to Name.
	Spelling Spelling

	// given is the name before it was reduced.
	given  lake.Name
	rule   *Rule
	router *Router
}

// Router applies rules. It is safe for concurrent use.
type Router struct {
	rules  []*Rule
	strict bool

	mu      sync.RWMutex
	sources map[change.Table]*Rule
	targets map[targetKey]*Target
	names   map[lake.Name]*Target
}

type targetKey struct {
	rule *Rule
	name lake.Name
}

// New returns a router that takes the first rule to match. The last must have no Match. With strict, names are
// reduced to the lower-case letters, digits and underscores that Hive's metastore and DLC allow.
func New(rules []*Rule, strict bool) *Router {
	return &Router{rules: rules, strict: strict, targets: map[targetKey]*Target{}, names: map[lake.Name]*Target{}}
}

// Default returns the rule for what no route matches.
func (r *Router) Default() *Rule { return r.rules[len(r.rules)-1] }

// Rule returns the rule for a source table.
func (r *Router) Rule(source change.Table) *Rule {
	if len(r.rules) == 1 {
		return r.rules[0]
	}
	r.mu.RLock()
	rule := r.sources[source]
	r.mu.RUnlock()
	if rule != nil {
		return rule
	}
	rule = r.rules[slices.IndexFunc(r.rules, func(rule *Rule) bool { return rule.Match == nil || rule.Match.MatchString(source.Qualified()) })]
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sources == nil || len(r.sources) > 10*MaxTables {
		r.sources = map[change.Table]*Rule{}
	}
	r.sources[source] = rule
	return rule
}

// Target returns where a message's rows from a source table go, or nil if a route skips them.
func (r *Router) Target(source change.Table, message any) (*Target, error) {
	rule := r.Rule(source)
	if rule.Skip {
		return nil, nil
	}
	namespace, err := rule.expand("namespace", rule.Namespace, source.Database, source, message)
	if err != nil {
		return nil, err
	}
	table, err := rule.expand("table", rule.Table, source.Name, source, message)
	if err != nil {
		return nil, err
	}
	return r.target(rule, lake.Name{Namespace: namespace, Table: table})
}

// Reach returns the tables that the configuration names outright, and the namespaces in which rows may name
// others. An empty namespace stands for all.
func (r *Router) Reach() (tables []lake.Name, namespaces []string, err error) {
	fixed, err := r.Fixed()
	for _, target := range fixed {
		tables = append(tables, target.Name)
	}
	for _, rule := range r.rules {
		switch {
		case rule.Skip, rule.namesOneTable():
		case !rule.literal(rule.Namespace):
			namespaces = append(namespaces, "")
		case r.strict:
			namespaces = append(namespaces, legal(rule.Namespace.Text))
		default:
			namespaces = append(namespaces, rule.Namespace.Text)
		}
	}
	return tables, namespaces, err
}

// Fixed returns the targets that the configuration names outright.
func (r *Router) Fixed() (targets []*Target, err error) {
	for _, rule := range r.rules {
		if !rule.Skip && rule.namesOneTable() {
			t, err := r.target(rule, lake.Name{Namespace: rule.Namespace.Text, Table: rule.Table.Text})
			if err != nil {
				return nil, err
			}
			targets = append(targets, t)
		}
	}
	return targets, nil
}

func (r *Router) target(rule *Rule, name lake.Name) (*Target, error) {
	key := targetKey{rule, name}
	r.mu.RLock()
	t := r.targets[key]
	r.mu.RUnlock()
	if t != nil {
		return t, nil
	}
	name.Table = rule.Prefix + name.Table + rule.Suffix
	t = &Target{Name: name, Settings: rule.Settings, Fixed: rule.literal(rule.Table), given: name, rule: rule, router: r}
	if r.strict {
		t.Name = lake.Name{Namespace: legal(name.Namespace), Table: legal(name.Table)}
		t.Spelling = rule.spell(key.name)
	}
	if err := checkName(t.Name); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch other, taken := r.names[t.Name]; {
	case r.targets[key] != nil:
		return r.targets[key], nil
	case taken && t.clashesAtOnce(other):
		return nil, clash(other.given, name, t.Name)
	case !taken && len(r.names) >= MaxTables:
		return nil, fmt.Errorf("%s would be over the limit of %d tables for one output: check `table`, or share the tables among several pipelines", t.Name, MaxTables)
	case !taken:
		r.names[t.Name] = t
	case len(r.targets) > 10*MaxTables: // One table's name has any number of spellings.
		return t, nil
	}
	r.targets[key] = t
	return t, nil
}

func checkName(name lake.Name) error {
	const maxLength = 255
	for _, part := range []string{name.Namespace, name.Table} {
		if len(part) > maxLength {
			return fmt.Errorf("the name %.40q... is over the limit of %d bytes: check `namespace` and `table`", part, maxLength)
		}
		if strings.ContainsFunc(part, func(r rune) bool { return r < ' ' || r == '\uFFFD' }) {
			return fmt.Errorf("the name %q has a control character or is not UTF-8: check `namespace` and `table`", part)
		}
	}
	return nil
}

// legal keeps letters outside ASCII apart by spelling them as uXXXX.
func legal(name string) string {
	var b strings.Builder
	for _, r := range strings.ToLower(name) {
		switch {
		case r >= 'a' && r <= 'z' || r >= '0' && r <= '9':
			b.WriteRune(r)
		case r < 0x80:
			b.WriteByte('_')
		default:
			fmt.Fprintf(&b, "u%04x", r)
		}
	}
	return b.String()
}
