package output

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/park"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

// parkable is the output as package park sees it.
type parkable struct{ *output }

// Pack implements park.Output.
func (o parkable) Pack(p *write.Part) (m park.Message, changes int) {
	msg := p.Metadata.(*service.Message)
	m.Body, _ = shim.Body(msg) // Its error has made a bad row, which the failure below stands for.
	changes = len(o.decoder.Decode(nil, m.Body, msg))
	if failure := msg.GetError(); failure != nil {
		m.Failure = failure.Error()
	} else if m.Body == nil && msg.HasStructured() && p.Changes[0].Err != nil {
		m.Failure = p.Changes[0].Err.Error()
	}
	if p.Origin != nil {
		m.Origin = new(*p.Origin)
		m.Origin.Row = unchangedOf(p.Origin.Row)
		if p.Origin.Block != nil {
			m.Body = typed.PrinterOf(p.Origin.Shape).Lines(p.Origin.Block)
		}
	}
	o.packMetadata(&m, msg)
	if p.Hints != nil {
		m.Hints = map[string]string{}
		p.Hints(func(column string, t iceberg.Type) { m.Hints[column] = t.String() })
	}
	return m, changes
}

// Records implements park.Output. By the time of the replay the configuration may need each record's own metadata.
func (parkable) Records(p *write.Part) []*write.Part {
	if p.Origin == nil || p.Origin.MetadataOf == nil || !p.PerRow {
		return []*write.Part{p}
	}
	records := make([]*write.Part, len(p.Changes))
	for i := range p.Changes {
		msg := p.Origin.MetadataOf(p.First + i).(*service.Message)
		for _, shared := range []string{"kafka_topic", "kafka_partition"} {
			value, _ := p.Metadata.MetaGetMut(shared)
			msg.MetaSetMut(shared, value)
		}
		origin := &change.Origin{Stream: p.Origin.Stream, Seq: p.Origin.Seq + uint64(p.First+i), Count: 1}
		records[i] = &write.Part{Metadata: msg, Origin: origin, Changes: p.Changes[i : i+1], Watermark: p.Watermark}
		if p.DeadLettered[int32(i)] {
			records[i].DeadLettered = map[int32]bool{0: true}
		}
	}
	return records
}

// unchangedOf returns the columns of a row that an update has left out, or nil. The rest of it is as it was before the
// processors, and must not be stored.
func unchangedOf(row []byte) (marked []byte) {
	if !bytes.Contains(row, []byte(change.Unchanged)) {
		return nil
	}
	columns := map[string]json.RawMessage{}
	_ = jsonscan.Members(row, func(name, value []byte) error { // The row is our own, and so well formed.
		if string(value) == change.Unchanged {
			columns[string(name)] = value
		}
		return nil
	})
	marked, _ = json.Marshal(columns)
	return marked
}

// packMetadata keeps the metadata that decides what a message's changes are and where they go. Other keys, such as a
// record's headers, may hold secrets.
func (o parkable) packMetadata(m *park.Message, msg *service.Message) {
	m.Metadata = map[string]any{}
	keep := func(key string, value any) {
		text, isText := value.(string)
		switch value := value.(type) {
		case bool, int, int64, uint64, json.Number:
			m.Metadata[key] = value
			return
		case []byte:
			text, isText = string(value), true
		}
		if !isText {
			text, _ = msg.MetaGet(key)
		}
		if utf8.ValidString(text) {
			m.Metadata[key] = text
			return
		}
		if m.Binary == nil {
			m.Binary = map[string][]byte{}
		}
		m.Binary[key] = []byte(text)
	}
	for key, text := range format.ReplayMetadata(msg, 0) {
		keep(key, text)
	}
	_ = msg.MetaWalkMut(func(key string, value any) error {
		routes := func(r *route.Rule) bool {
			return strings.Contains(r.Namespace.Text, key) || strings.Contains(r.Table.Text, key) || strings.Contains(r.OrderBy.Text, key)
		}
		if key != change.OriginKey && (strings.HasPrefix(key, "kafka_") || slices.ContainsFunc(o.config.rules, routes)) {
			keep(key, value)
		}
		return nil
	})
}

func unpack(m park.Message) *service.Message {
	msg := service.NewMessage(m.Body)
	for key, value := range m.Metadata {
		msg.MetaSetMut(key, value)
	}
	for key, text := range m.Binary {
		msg.MetaSetMut(key, string(text))
	}
	if m.Failure != "" {
		msg.SetError(errors.New(m.Failure))
	}
	if m.Origin == nil {
		return msg
	}
	return shim.WithOrigin(msg, m.Origin)
}

// hintedTypes are those that hintsOf reports.
var hintedTypes = []iceberg.Type{iceberg.PrimitiveTypes.TimestampTz, iceberg.PrimitiveTypes.Binary, iceberg.PrimitiveTypes.Float64}

func restoreHints(hints map[string]string) func(func(string, iceberg.Type)) {
	return func(hint func(string, iceberg.Type)) {
		for column, name := range hints {
			if i := slices.IndexFunc(hintedTypes, func(t iceberg.Type) bool { return t.String() == name }); i >= 0 {
				hint(column, hintedTypes[i])
			}
		}
	}
}

// Targets implements park.Output.
func (o parkable) Targets(m park.Message) (names []lake.Name) {
	t := &translator{output: o.output}
	t.message(0, unpack(m))
	for _, p := range t.parts {
		if p.Target.Name != (lake.Name{}) {
			names = append(names, p.Target.Name)
		}
	}
	return names
}

// MayPark implements park.Output. A table has one watermark for each stream, so another output that went on writing it
// would pass the rows in this one's spool.
func (o parkable) MayPark(target lake.Name, source change.Table) bool {
	if o.otherInputs {
		return false
	}
	own := o.sink.Seen(target)
	return !slices.ContainsFunc(o.offer.Others(), func(other *mirror.Mirror) bool {
		if other == nil {
			return true // It has yet to connect.
		}
		seen := other.Sink.Seen(target)
		if seen != nil && own != nil {
			return seen.Metadata.TableUUID() == own.Metadata.TableUUID()
		}
		routed, _ := other.Route(source)
		return seen != nil || routed != nil && routed.Name == target
	})
}

// Branches implements park.Output.
func (o parkable) Branches() (others []string, known bool) {
	return o.ofOthers(func(other *mirror.Mirror) string { return other.Branch })
}

// Routings implements park.Output.
func (o parkable) Routings() (others []string, known bool) {
	return o.ofOthers(func(other *mirror.Mirror) string { return other.Routing })
}

func (o parkable) ofOthers(field func(*mirror.Mirror) string) (others []string, known bool) {
	known = !shim.BuildsStream()
	for _, other := range o.offer.Others() {
		if other == nil {
			known = false
		} else {
			others = append(others, field(other))
		}
	}
	return others, known
}

// NewWriter implements park.Output.
func (o parkable) NewWriter(catalog lake.Catalog, replay write.Replay) park.Writer {
	options := o.sinkOptions()
	options.Catalog, options.Keys, options.Replay = catalog, o.replayKeys, &replay
	options.Returns, options.OnRetry = false, nil
	options.OnCommit = func(r write.Report) {
		o.totals.add(r)
		o.monitor.Committed(r)
	}
	// translate needs no more of an output than this.
	own := &output{config: o.config, decoder: o.decoder, log: o.log, monitor: o.monitor, life: o.life, catalog: catalog, branch: o.branch}
	own.guard = guard{shuffles: func() bool { return false }}
	own.sink = write.New(options)
	own.mirror = own.newMirror()
	return park.Writer{Mirror: own.mirror, Translate: func(messages []park.Message) ([]write.Part, error) {
		batch := make(service.MessageBatch, len(messages))
		for i, m := range messages {
			batch[i] = unpack(m)
		}
		rows := own.translate(batch)
		for i := range rows.Parts {
			if hints := messages[rows.Parts[i].Message].Hints; len(hints) > 0 {
				rows.Parts[i].Hints = restoreHints(hints)
			}
		}
		if rows.Halt != nil {
			return nil, &fault.Refusal{Err: rows.Halt}
		}
		return rows.Parts, nil
	}}
}

// OnParked implements park.Output.
func (o parkable) OnParked(target lake.Name, cause error) { o.monitor.Parked(target, cause) }

// routingOf returns a digest of the settings that name an output's tables. None of them is a secret.
func routingOf(conf *service.ParsedConfig) string {
	var values []any
	for _, field := range []string{"namespace", "table", "table_prefix", "table_suffix"} {
		value, _ := conf.FieldString(field) // It may be unset.
		values = append(values, value)
	}
	routes, _ := conf.FieldObjectList("routes")
	for _, r := range routes {
		match, _ := r.FieldString("match")
		values = append(values, match, routingOf(r))
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", values)))
}

// admitWithoutParking holds rows back while parking is off and an earlier process has left a spool. With parking on,
// the writer does that.
func (o *output) admitWithoutParking(ctx context.Context, parts []write.Part) error {
	admit := func() error { return o.parking.Admit(o.life, parts) }
	if o.config.spoolNamespace != "" || admit() == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.life, cancel)()
	return fault.Policy{Forever: true, Log: o.log, Watch: o.retried}.Do(ctx, admit)
}

// validate checks a table that the configuration names. One that can be parked does not keep the others from starting.
func (o *output) validate(ctx context.Context, target *route.Target) error {
	err := o.sink.Validate(ctx, target)
	if !fault.IsRefusal(err) || o.config.spoolNamespace == "" || !o.guard.numbered {
		return err
	}
	if _, listErr := o.catalog.List(ctx, o.config.spoolNamespace); listErr != nil {
		return err
	}
	o.log.Warn(fmt.Sprintf("Table %s cannot take rows: %v", target.Name, err))
	return nil
}
