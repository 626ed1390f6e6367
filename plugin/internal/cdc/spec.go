// Package cdc makes a Benthos input of a database reader.
package cdc

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/logs"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/pipeline"
)

const (
	fieldDSN       = "dsn"
	fieldTables    = "tables"
	fieldExclude   = "exclude"
	fieldSnapshot  = "snapshot"
	fieldRate      = "snapshot_rows_per_second"
	fieldTLS       = "tls"
	fieldPipeline  = "pipeline_id"
	fieldCache     = "checkpoint_cache"
	fieldNamespace = "checkpoint_namespace"
	fieldOutput    = "output_label"
)

// Input describes one kind of database input.
type Input struct {
	Name string
	// Spec has the summary, description and examples, and no fields.
	Spec *service.ConfigSpec
	// DSN and DSNExample document the `dsn` field.
	DSN, DSNExample string
	// Fields follow those that every database input has.
	Fields []*service.ConfigField
	// Identity returns the server's address, from which the default pipeline id is made. Neither it nor
	// its error may hold a secret.
	Identity func(dsn string) (string, error)
	New      func(conf *service.ParsedConfig, settings source.Settings) (source.Source, error)
}

var registered = map[string]Input{}

// Register adds the input to Benthos's global environment. It is called from an init function.
func Register(in Input) {
	in.Spec = in.Spec.Fields(in.commonFields()...).Fields(in.Fields...)
	registered[in.Name] = in
	pipeline.RegisterCheck(in.Name, in.Spec, in.check)
	service.MustRegisterBatchInput(in.Name, in.Spec, func(conf *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
		configured, err := in.parse(conf)
		if err != nil {
			return nil, err
		}
		return newInput(in.Name, configured, res)
	})
}

// Lookup returns the database input that has the given name.
func Lookup(name string) (Input, bool) {
	in, ok := registered[name]
	return in, ok
}

func (in Input) commonFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField(fieldDSN).Description(in.DSN).Example(in.DSNExample).Secret(),
		service.NewStringListField(fieldTables).
			Description("Regular expressions, one of which must match the whole of `database.table` (in PostgreSQL, `schema.table`). " +
				"Empty selects every table but the server's own.").
			Example([]string{`shop\..*`}).Default([]string{}),
		service.NewStringListField(fieldExclude).
			Description("Regular expressions for tables to leave out, matched as `tables` are.").
			Example([]string{`.*\.tmp_.*`}).Default([]string{}),
		service.NewBoolField(fieldSnapshot).
			Description("Load the rows that tables already hold before following their changes.").Default(true),
		service.NewIntField(fieldRate).
			Description("How many rows a second the input's loads may read from the server, all tables together. 0 is no limit.").
			Default(0),
		pipeline.PackField(),
		service.NewTLSToggledField(fieldTLS),
		service.NewStringField(fieldPipeline).
			Description("The name under which the position is saved. A process takes over from any other that has the same id and catalog, " +
				"and a new id starts afresh. By default the input finds its position by the server's own identity, at any address. " +
				"Set it if two pipelines read one server.").
			Example("shop").Default("").Advanced(),
		service.NewStringField(fieldCache).
			Description("A cache resource to keep the position in, for a pipeline whose output is not `dlc_iceberg`.").
			Default("").Advanced(),
		service.NewStringField(fieldNamespace).
			Description("The namespace of the table that keeps the position in the output's catalog.").
			Default(progress.DefaultNamespace).Advanced(),
		service.NewStringField(fieldOutput).
			Description("The label of the `dlc_iceberg` output that keeps the position, when the pipeline has several.").
			Default("").Advanced(),
	}
}

// Configured is one database input of a pipeline.
type Configured struct {
	Source   source.Source
	Settings source.Settings
	// Cache is `checkpoint_cache`. When it is empty, the position is in Namespace of the output's catalog.
	Cache, Namespace string
	OutputLabel      string
	// pack is nil if the field is not set.
	pack *bool
	// address is the id of a new pipeline, unless named says that `pipeline_id` gives one.
	address string
	named   bool
	// newSource makes Source anew from Settings.
	newSource func() (source.Source, error)
}

func (in Input) parse(conf *service.ParsedConfig) (*Configured, error) {
	c := &Configured{}
	s := &c.Settings
	var err error
	for name, value := range map[string]*string{
		fieldDSN: &s.DSN, fieldPipeline: &s.Pipeline, fieldCache: &c.Cache, fieldNamespace: &c.Namespace, fieldOutput: &c.OutputLabel,
	} {
		if *value, err = conf.FieldString(name); err != nil {
			return nil, err
		}
	}
	if s.Snapshot, err = conf.FieldBool(fieldSnapshot); err != nil {
		return nil, err
	}
	if s.SnapshotRate, err = conf.FieldInt(fieldRate); err != nil {
		return nil, err
	}
	if s.SnapshotRate < 0 {
		return nil, fmt.Errorf("%s must not be negative: 0 is no limit", fieldRate)
	}
	if c.pack, err = pipeline.PackWish(conf); err != nil {
		return nil, err
	}
	if s.Tables, err = parseSelection(conf); err != nil {
		return nil, err
	}
	secure, enabled, err := conf.FieldTLSToggled(fieldTLS)
	if err != nil {
		return nil, err
	}
	if enabled {
		// Benthos returns no configuration when `enabled` is all that is set.
		s.TLS = cmp.Or(secure, &tls.Config{MinVersion: tls.VersionTLS12})
	}
	address, err := in.Identity(s.DSN)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", fieldDSN, err)
	}
	c.address = strings.TrimSuffix(strings.TrimPrefix(in.Name, "dlc_"), "_cdc") + ":" + address
	c.named = s.Pipeline != ""
	s.Pipeline = cmp.Or(s.Pipeline, c.address)
	s.Log = logs.Slog(conf.Resources().Logger())
	c.newSource = func() (source.Source, error) { return in.New(conf, *s) }
	c.Source, err = c.newSource()
	return c, err
}

func parseSelection(conf *service.ParsedConfig) (source.Selection, error) {
	tables, err := conf.FieldStringList(fieldTables)
	if err != nil {
		return source.Selection{}, err
	}
	exclude, err := conf.FieldStringList(fieldExclude)
	if err != nil {
		return source.Selection{}, err
	}
	return source.Select(tables, exclude)
}
