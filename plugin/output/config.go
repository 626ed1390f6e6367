package output

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/optimize"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/lakeconf"
)

// Config is a parsed configuration of dlc_iceberg. Its fields serve this module's commands.
type Config struct {
	Catalog  catalog.Config
	Routes   *route.Router
	Optimize optimize.Config

	rules       []*route.Rule
	decoding    format.Options
	deadLetters lake.Name
	// spoolNamespace is empty if no table is parked.
	spoolNamespace string
	maxSnapshots   int
	maxInFlight    int
	keyIndex       keyIndexConfig
}

// Parse reads a configuration that Spec describes.
func Parse(conf *service.ParsedConfig) (Config, error) {
	c, err := parseWriting(&reader{conf: conf})
	if err != nil {
		return c, err
	}
	c.Catalog, err = lakeconf.Parse(conf)
	if err != nil {
		return c, err
	}
	c.Routes = route.New(c.rules, c.Catalog.Type == catalog.DLC || c.Catalog.Type == catalog.Hive)
	c.Optimize.Lifecycle.DeadLetters = c.deadLetters
	fixed, err := c.Routes.Fixed()
	if slices.ContainsFunc(fixed, func(t *route.Target) bool { return t.Name == c.deadLetters }) {
		return c, fmt.Errorf("%s is the dead-letter table: choose another `table` or `dead_letter_table`", c.deadLetters)
	}
	return c, err
}

// DeadLetters returns the table of bad rows, and whether any are set aside in it.
func (c Config) DeadLetters() (lake.Name, bool) {
	return c.deadLetters, slices.ContainsFunc(c.rules, func(r *route.Rule) bool { return !r.Skip && r.Settings.OnBadRow == config.DeadLetter })
}

// reader reads fields, and keeps the first error.
type reader struct {
	conf *service.ParsedConfig
	// linting leaves interpolations alone, since they may use functions that only the pipeline has.
	linting bool
	err     error
}

func (r *reader) fail(err error) { r.err = cmp.Or(r.err, err) }

// read sets *to if the configuration has the field, and reports whether it does.
func read[T any](r *reader, name string, get func(...string) (T, error), to *T) bool {
	if value, _ := r.conf.FieldAny(name); value == nil {
		return false
	}
	value, err := get(name)
	r.fail(err)
	*to = value
	return err == nil
}

// readChoice is read for a field that takes one of a few words, in any letter case.
func readChoice[T ~string](r *reader, name string, to *T, choices ...T) {
	var text string
	if !read(r, name, r.conf.FieldString, &text) {
		return
	}
	// The field's own rule lints it.
	*to = T(strings.ToLower(text))
	if !slices.Contains(choices, *to) && !r.linting {
		r.fail(fmt.Errorf("%s: %q is not one of %v", name, text, choices))
	}
}

var metadataOnly = regexp.MustCompile(`^[^$]*(\$\{!\s*(@\w+|meta(data)?\("[^"]*"\))\s*\}[^$]*)*$`)

func (r *reader) template(name string, to *route.Template) {
	var text string
	if !read(r, name, r.conf.FieldString, &text) {
		return
	}
	*to = (route.Template{Text: text})
	if !strings.Contains(text, "${!") {
		return
	}
	var field *service.InterpolatedString
	if !r.linting {
		read(r, name, r.conf.FieldInterpolatedString, &field)
	}
	to.PerRow = !metadataOnly.MatchString(text)
	to.Eval = func(message any) (string, error) { return field.TryString(message.(*service.Message)) }
}

// parseWriting reads all but the catalog and batching.
func parseWriting(r *reader) (c Config, err error) {
	var deadLetters string
	var routes []*service.ParsedConfig
	readChoice(r, "format", &c.decoding.Format, format.Formats...)
	read(r, "max_snapshots", r.conf.FieldInt, &c.maxSnapshots)
	read(r, "max_in_flight", r.conf.FieldInt, &c.maxInFlight)
	read(r, "routes", r.conf.FieldObjectList, &routes)
	read(r, "dead_letter_table", r.conf.FieldString, &deadLetters)
	read(r, "spool_namespace", r.conf.FieldString, &c.spoolNamespace)
	c.keyIndex = r.keyIndex()
	if c.maxSnapshots < 0 || c.maxInFlight < 0 {
		r.fail(errors.New("max_snapshots and max_in_flight must not be negative"))
	}
	c.deadLetters.Namespace, c.deadLetters.Table, _ = strings.Cut(deadLetters, ".")
	if c.deadLetters.Namespace == "" || c.deadLetters.Table == "" {
		r.fail(fmt.Errorf("dead_letter_table: %q is not of the form namespace.table", deadLetters))
	}
	c.Optimize = r.optimize(c.maxSnapshots)
	defaults := config.Defaults()
	defaults.OutsideOptimizer = c.Optimize.Outside()
	base := r.rule(route.Rule{Settings: &defaults})
	for i, conf := range routes {
		own := &reader{conf: conf, linting: r.linting}
		c.rules = append(c.rules, own.rule(*base))
		if own.err != nil {
			r.fail(fmt.Errorf("routes[%d]: %w", i, own.err))
		}
	}
	c.rules = append(c.rules, base)
	r.formatOptions(&c.decoding, c.rules)
	return c, r.err
}

// rule reads the per-table fields over those that it inherits.
func (r *reader) rule(rule route.Rule) *route.Rule {
	var match string
	if read(r, "match", r.conf.FieldString, &match) {
		whole, err := parseWhole(match)
		if err != nil {
			r.fail(fmt.Errorf("match: %w", err))
		}
		rule.Match = whole
	}
	read(r, "skip", r.conf.FieldBool, &rule.Skip)
	read(r, fieldMerge, r.conf.FieldBool, &rule.Merge)
	read(r, "table_prefix", r.conf.FieldString, &rule.Prefix)
	read(r, "table_suffix", r.conf.FieldString, &rule.Suffix)
	r.template("namespace", &rule.Namespace)
	r.template("table", &rule.Table)
	r.template("order_by", &rule.OrderBy)
	if rule.OrderBy.IsSet() && rule.OrderBy.Eval == nil {
		r.fail(fmt.Errorf(`order_by is the same text for every row: make it an interpolation, such as ${! json(%q) }`, strings.TrimPrefix(rule.OrderBy.Text, "this.")))
	}
	rule.Settings = r.settings(*rule.Settings)
	if r.err == nil {
		r.fail(cmp.Or(rule.Validate(), schema.Validate(rule.Settings)))
	}
	return &rule
}

func (r *reader) settings(s config.Settings) *config.Settings {
	readChoice(r, "write_mode", &s.Mode, config.Append, config.Upsert, config.AppendThenUpsert)
	readChoice(r, "on_bad_row", &s.OnBadRow, config.Block, config.Reject, config.DeadLetter)
	readChoice(r, "delete_encoding", &s.Encoding, config.Auto, config.Position, config.Equality)
	read(r, "identifier_fields", r.conf.FieldStringList, &s.Key)
	read(r, "table_properties", r.conf.FieldStringMap, &s.Properties)
	read(r, "create_table", r.conf.FieldBool, &s.CreateTable)
	read(r, "upgrade_table", r.conf.FieldBool, &s.UpgradeTable)
	read(r, "allow_partition_moves", r.conf.FieldBool, &s.AllowMoves)
	read(r, "order_window", r.conf.FieldInt, &s.OrderWindow)
	read(r, "source_column", r.conf.FieldString, &s.SourceColumn)
	read(r, "timezone", r.zone, &s.Zone)
	read(r, "columns", r.columns, &s.Columns)
	read(r, "partition_by", r.partitionBy, &s.PartitionBy)
	read(r, "type_mapping", r.typeMapping, &s.TypeMapping)
	r.following(&s)
	return &s
}

func (r *reader) zone(path ...string) (*time.Location, error) {
	name, err := r.conf.FieldString(path...)
	if err != nil || strings.EqualFold(name, "UTC") {
		return time.UTC, err
	}
	if t, err := time.Parse("Z07:00", name); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(name, offset), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("timezone: %q is neither a zone such as Asia/Shanghai, in that letter case, nor an offset such as +08:00", name)
	}
	return zone, nil
}

func (r *reader) columns(path ...string) (columns []config.Column, err error) {
	entries, err := r.conf.FieldObjectList(path...)
	for _, entry := range entries {
		name, _ := entry.FieldString("name")
		text, _ := entry.FieldString("type")
		if name == "" {
			return nil, errors.New("columns: each entry needs a name")
		}
		c, err := config.ParseColumn(name, text)
		if err != nil {
			return nil, fmt.Errorf("columns: %w", err)
		}
		columns = append(columns, c)
	}
	return columns, err
}

func (r *reader) partitionBy(path ...string) (fields []config.PartitionField, err error) {
	entries, err := r.conf.FieldStringList(path...)
	for _, entry := range entries {
		f, err := config.ParsePartitionField(entry)
		if err != nil {
			return nil, err
		}
		fields = append(fields, f)
	}
	return fields, err
}

func (r *reader) typeMapping(path ...string) (map[string]iceberg.Type, error) {
	entries, err := r.conf.FieldStringMap(path...)
	mapping := map[string]iceberg.Type{}
	for from, to := range entries {
		c, err := config.ParseColumn(from, to)
		if err != nil {
			return nil, fmt.Errorf("type_mapping: %w", err)
		}
		mapping[strings.ToLower(from)] = c.Type
	}
	return mapping, err
}
