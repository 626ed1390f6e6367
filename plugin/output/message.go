package output

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/cores"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/internal/write/schedule"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

// translate decodes and routes a batch, on all cores.
func (o *output) translate(batch service.MessageBatch) schedule.Rows {
	if err := o.receive(batch); err != nil {
		return schedule.Rows{Messages: len(batch), Halt: err}
	}
	const shares = 16
	size := (len(batch) + shares - 1) / shares
	each := make([][]write.Part, (len(batch)+size-1)/size)
	empty := make([][]*change.Origin, len(each))
	halts := make([]error, len(each))
	// Most messages that are not joined give one part each, and those need not be copied together afterwards.
	joins := o.guard.unordered && !batch[0].HasStructured()
	var parts []write.Part
	if !joins {
		parts = make([]write.Part, len(batch))
	}
	var uneven atomic.Bool
	_ = cores.Each(len(each), func(n int) error {
		end := min((n+1)*size, len(batch))
		t := &translator{output: o, changes: make([]change.Change, 0, end-n*size)}
		if !joins {
			t.parts = parts[n*size : n*size : end]
		}
		for i := n * size; i < end; i++ {
			t.message(i, batch[i])
			if joins {
				t.joinLast(batch, i)
			}
		}
		each[n], empty[n], halts[n] = t.parts, t.empty, t.halt
		if len(t.parts) != end-n*size {
			uneven.Store(true)
		}
		return nil
	})
	if joins || uneven.Load() {
		parts = slices.Concat(each...)
	}
	return schedule.Rows{Messages: len(batch), Parts: parts, Empty: slices.Concat(empty...), Halt: cmp.Or(halts...)}
}

// translator turns messages into parts.
type translator struct {
	*output
	parts   []write.Part
	changes []change.Change
	empty   []*change.Origin
	halt    error
}

// message decodes one message, and cuts its changes into parts: runs that have one target and one order.
func (t *translator) message(index int, msg *service.Message) {
	msg, originErr := t.guard.restoreOrigin(msg)
	part := write.Part{Message: index, Metadata: msg}
	body, err := shim.Body(msg)
	start := len(t.changes)
	if err != nil {
		t.changes = append(t.changes, change.Change{Shape: &change.Shape{}, Record: []byte{}, Err: err})
	} else {
		t.changes = t.decoder.Decode(t.changes, body, msg)
	}
	changes := t.changes[start:]
	if len(changes) > 1 {
		t.changes = nil // Growing it would copy, and so double, what the parts hold.
	}
	refuseFailed(msg, changes)
	if msg.HasStructured() {
		part.Hints = func(hint func(string, iceberg.Type)) {
			value, _ := msg.AsStructured()
			hintsOf(value, hint)
		}
	}
	part.Origin = format.OriginOf(msg)
	if part.Origin != nil {
		part.PerRow = len(changes) > 1 && part.Origin.Count == uint64(len(changes))
	} else {
		part.Log, part.Offset, part.Written = kafkaPosition(msg)
	}
	t.mirror.Review(part.Origin, changes)
	t.halt = cmp.Or(t.halt, originErr, checkOperations(msg, body, part.Origin, len(changes)))
	first := len(t.parts)
	// An interpolation can read a message that is one row as it is. Any other row is first made a message.
	alone := len(changes) == 1 && bytes.HasPrefix(body, []byte("{")) && (part.Origin == nil || part.Origin.Block == nil)
	var rule *route.Rule
	var routeErr error
	var end int
	for i := 0; i < len(changes); i = end {
		c := &changes[i]
		end = i + 1
		if i == 0 || c.Shape.Table != changes[i-1].Shape.Table || rule.PerRow() {
			subject := msg
			rule = t.config.Routes.Rule(c.Shape.Table)
			if rule.PerRow() && !alone {
				subject = msg.Copy()
				subject.SetBytes(format.Replayable(*c))
			}
			part.Target, part.OrderBy, routeErr = t.route(rule, c, subject)
			part.OrderExpression = rule.OrderBy.Text
			t.halt = cmp.Or(t.halt, t.guard.order(&part, rule))
		}
		if part.Target == nil {
			continue
		}
		if routeErr != nil && c.Err == nil {
			c.Err = routeErr
		}
		if part.Origin == nil && part.Log == "" && part.Target.Settings.Upserts() {
			part.Offset, part.Written, part.Trail = format.TrailPosition(c)
		}
		// Plain rows of one shape need no look of their own.
		for c.Record == nil && routeErr == nil && !rule.PerRow() && end < len(changes) && isLike(c, &changes[end]) {
			end++
		}
		// A schema change has a part to itself.
		apart := c.Op == change.Alter || i > 0 && changes[i-1].Op == change.Alter
		if n := len(t.parts) - 1; !apart && n >= first && sameRun(&t.parts[n], &part) && t.parts[n].First+len(t.parts[n].Changes) == i {
			t.parts[n].Changes = changes[t.parts[n].First:end]
			continue
		}
		part.First, part.Changes = i, changes[i:end]
		t.parts = append(t.parts, part)
	}
	if len(t.parts) == first && part.Origin != nil {
		t.empty = append(t.empty, part.Origin)
	}
}

// joinLast adds the part of a message that is one plain row to that of the messages before it, if they are alike.
// A part costs more than its row.
func (t *translator) joinLast(batch service.MessageBatch, index int) {
	n := len(t.parts)
	if n < 2 {
		return
	}
	run, last := &t.parts[n-2], &t.parts[n-1]
	count := len(run.Changes)
	// A message of several changes does not leave them in t.changes, so these are one from each message.
	adjacent := len(t.changes) > count && &t.changes[len(t.changes)-1-count] == &run.Changes[0]
	if !adjacent || last.Message != index || run.Message+count != index || run.Target != last.Target || !isPlain(run) || !isPlain(last) {
		return
	}
	if run.MetadataOf == nil {
		messages := batch[run.Message:]
		run.MetadataOf = func(i int) format.Metadata { return messages[i] }
	}
	run.Changes = t.changes[len(t.changes)-1-count:]
	t.parts = t.parts[:n-1]
}

// isPlain reports whether nothing that becomes of a part can concern its message in particular.
func isPlain(p *write.Part) bool {
	return p.Origin == nil && p.Log == "" && p.OrderBy == "" && !p.Trail && p.Hints == nil &&
		p.Changes[0].Op == change.Write && p.Target.Settings.OnBadRow != config.Reject
}

func isLike(a, b *change.Change) bool {
	return a.Shape == b.Shape && b.Record == nil && a.Op != change.Alter && b.Op != change.Alter
}

// sameRun reports whether two parts of a message have one target and one order.
func sameRun(a, b *write.Part) bool {
	return a.Target == b.Target && a.OrderBy == b.OrderBy && a.Trail == b.Trail && a.Offset == b.Offset && a.Written == b.Written
}

// refuseFailed makes bad rows of a message on which a processor has failed. Benthos passes such a message on as it
// was before that processor, which may be with the very values that the processor was to remove.
func refuseFailed(msg *service.Message, changes []change.Change) {
	failure := msg.GetError()
	if failure == nil {
		return
	}
	err := fmt.Errorf("a processor failed on the message: %w; mend the processor, or put a `catch` after it to have such rows written", failure)
	for i := range changes {
		changes[i].Err = err
	}
}

// route returns a change's target, which is nil if it is skipped, and its order.
func (t *translator) route(rule *route.Rule, c *change.Change, subject *service.Message) (target *route.Target, order string, err error) {
	target, err = t.target(c.Shape, subject)
	if err != nil {
		return &route.Target{Settings: rule.Settings}, "", err
	}
	if target == nil || !rule.OrderBy.IsSet() || !target.Settings.Upserts() {
		return target, "", nil
	}
	text, err := rule.OrderBy.Value(subject)
	if err != nil {
		err = fmt.Errorf("`order_by` cannot be worked out for this row: %w", err)
	} else {
		order, err = write.EncodeOrder(text, target.Settings.Zone)
	}
	if c.Op == change.Truncate || c.Op == change.Clear || c.Op == change.Alter {
		err = nil // It has no row to take a value from.
	}
	return target, order, err
}

// target is the one place where rows find their table.
func (o *output) target(shape *change.Shape, subject *service.Message) (*route.Target, error) {
	target, err := o.config.Routes.Target(shape.Table, subject)
	if target != nil && shape.Table.Server != "" {
		if o.mirror.Skips(shape.Table) {
			return nil, nil
		}
		err = o.mirror.Admit(shape.Table, target)
	}
	return target, err
}

// hintsOf reports the types of a structured message's values that JSON cannot show.
func hintsOf(value any, hint func(string, iceberg.Type)) {
	if rows, ok := value.([]any); ok {
		for _, row := range rows {
			hintsOf(row, hint)
		}
	}
	row, _ := value.(map[string]any)
	for name, value := range row {
		switch value.(type) {
		case time.Time:
			hint(name, iceberg.PrimitiveTypes.TimestampTz)
		case []byte:
			hint(name, iceberg.PrimitiveTypes.Binary)
		case float32, float64:
			hint(name, iceberg.PrimitiveTypes.Float64)
		}
	}
}

// kafkaPosition reads the metadata that Kafka inputs have in common.
func kafkaPosition(msg *service.Message) (log string, offset, written uint64) {
	number := func(key string) (uint64, bool) {
		text, ok := msg.MetaGet(key)
		if !ok {
			return 0, false
		}
		n, err := strconv.ParseUint(text, 10, 64)
		return n, err == nil
	}
	offset, ok := number("kafka_offset")
	if !ok {
		return "", 0, 0
	}
	topic, _ := msg.MetaGet("kafka_topic")
	partition, _ := msg.MetaGet("kafka_partition")
	if partition == "" {
		return "", 0, 0
	}
	written, ok = number("kafka_timestamp_ms")
	if !ok {
		seconds, _ := number("kafka_timestamp_unix")
		written = seconds * 1000
	}
	return cmp.Or(topic, "kafka") + "/" + partition, offset, written
}
