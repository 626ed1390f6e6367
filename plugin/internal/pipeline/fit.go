package pipeline

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
)

// Needs is what a dlc_iceberg output asks of the pipeline around it.
type Needs struct {
	// Upserts says that some table is upserted, and Arrival that some such table has no `order_by`.
	Upserts, Arrival bool
	// Rejects says that some table has `on_bad_row: reject`.
	Rejects bool
	// Records says that the output may read a Kafka record's own metadata, or find no row or several in a line.
	Records bool
}

// These say why a pipeline could give a wrong table. A component that cannot see its pipeline finds the first three
// by other means.
var (
	ErrThreads = errors.New("the pipeline's processors run on several threads, so an older change to a key could overwrite a newer one: " +
		"set pipeline.threads: 1, or set order_by in dlc_iceberg to a value that grows with each change")
	ErrBuffer = errors.New("a buffer acknowledges rows before they are stored, so a crash would lose them: " +
		"remove the `buffer`, since the source already holds what is not yet stored")
	ErrNoFallback = errors.New("on_bad_row is reject, but no `fallback` takes the rejected messages, which would be dropped or written again: " +
		"put the output first in a `fallback`, or set on_bad_row: dead_letter")

	errReturns = errors.New("if the last output of the `fallback` failed, rows that were stored would come round again: " +
		"wrap that output in `retry`, or set on_bad_row: dead_letter")
	errFailFast = errors.New("when another output of a fail_fast broker fails, older changes come round again and overwrite newer ones: " +
		"set the broker's pattern to fan_out, or set order_by in dlc_iceberg")
	errShared = errors.New("a broker shares the messages out among several outputs or copies, so none of them can keep changes in order or " +
		"tell a replay: use one dlc_iceberg output, which writes on all cores, or the pattern fan_out with no copies")
	errTwoWays = errors.New("a broker sends a message to this output by two ways at once, so it cannot tell the two apart in a replay: " +
		"give each way a dlc_iceberg output of its own")
	errToast = errors.New("postgres_cdc sends a large value that did not change as null, which would overwrite the stored one: " +
		"set its unchanged_toast_value to __redpanda_connect_unchanged_toast_value__")
	errResent = errors.New("when another of its outputs fails, a `switch` or fail_fast broker fails the whole batch, and the output around it " +
		"sends the stored rows again: set retry_until_success: true on the switch, or the broker's pattern to fan_out")
	errSplitKeys = errors.New("a `switch` can send the changes to one key through two outputs into one table, where an older one could overwrite " +
		"a newer: use one output, with a `switch` processor before it, or set order_by in both")
	errGroups = errors.New("grouping reorders a batch, so an older change to a key could overwrite a newer one: " +
		"remove `group_by` and `group_by_value`, or set order_by in dlc_iceberg")
	errArchive = errors.New("`archive` joins messages and keeps the position, the operation and any processor's failure of only the first: " +
		"remove it, since dlc_iceberg batches rows by itself")
)

// needsOf is set in every program that has the output.
var needsOf func(output Component) (Needs, error)

// RegisterNeeds says how to learn an output's needs from its fields. Call it from an init function.
func RegisterNeeds(read func(output Component) (Needs, error)) { needsOf = read }

// accepted is the last pipeline in which Refusal found no fault. The command, the input and each output all ask, since
// any of them may be the only one of ours in the program.
var accepted atomic.Pointer[Pipeline]

// Refusal says why the pipeline could make one of its outputs write a wrong table, or returns nil.
func (p *Pipeline) Refusal() error {
	if reflect.DeepEqual(p, accepted.Load()) {
		return nil
	}
	for _, output := range p.IcebergOutputs() {
		needs, err := needsOf(output)
		if err == nil {
			err = p.Fit(output, needs)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", output, err)
		}
	}
	accepted.Store(new(*p))
	return nil
}

// Fit says why an output must not run in the pipeline, or returns nil.
func (p *Pipeline) Fit(output Component, needs Needs) error {
	sources := p.Sources()
	f := fit{Pipeline: p, Needs: needs, numbered: anyNamed(sources, numbered...), unordered: needs.Arrival}
	f.Arrival = needs.Arrival && !allNamed(sources, sequenced...)
	if needs.Upserts && slices.ContainsFunc(sources, nullsToast) {
		return errToast
	}
	all := ways(p.Outputs, output, 0)
	for _, w := range all {
		if err := f.along(w); err != nil {
			return err
		}
		if f.numbered && len(all) > 1 && anyNamed(w, "broker") {
			return errTwoWays
		}
	}
	return nil
}

func nullsToast(input Component) bool {
	return (input.Name == "postgres_cdc" || input.Name == "pg_stream") && input.field("unchanged_toast_value") == nil
}

// fit judges the ways to one output.
type fit struct {
	*Pipeline
	Needs
	// numbered says that some messages come from this project's inputs.
	numbered bool
	// unordered says that some upsert table has no order that outputs can share.
	unordered bool
}

// along says why the output must not be reached by this way, or returns nil.
func (f fit) along(w way) error {
	before := f.processorsOn(w)
	switch {
	case f.Arrival && f.Parallel:
		return ErrThreads
	case f.numbered && f.Buffered:
		return ErrBuffer
	case anyNamed(before, "archive") && (f.numbered || f.Upserts || len(before) > 1):
		return errArchive
	case f.Arrival && anyNamed(before, "group_by", "group_by_value"):
		return errGroups
	case (f.numbered || f.Arrival) && resentInPart(w):
		return errResent
	case f.unordered && f.keysAreSplit(w):
		return errSplitKeys
	case (f.numbered || f.Upserts) && slices.ContainsFunc(w, sharesOut):
		return errShared
	case f.Arrival && slices.ContainsFunc(w, failsFast):
		return errFailFast
	case f.Needs.Rejects:
		return f.rejections(w)
	}
	return nil
}

// processorsOn returns the processors that messages pass on their way. Those in a branch work on copies.
func (f fit) processorsOn(w way) []Component {
	return slices.DeleteFunc(slices.Clone(f.processors), func(c Component) bool {
		elsewhere := strings.HasPrefix(c.Path, "output") && !slices.ContainsFunc(w, c.within[len(c.within)-1].is)
		return elsewhere || strings.Contains(c.Path, ".branch.") || strings.Contains(c.Path, ".branches.")
	})
}

// resentInPart reports whether the failure of another output can bring the same delivery again.
func resentInPart(w way) bool {
	outer := slices.IndexFunc(w, resends)
	return outer >= 0 && slices.ContainsFunc(w[outer+1:], failsInPart)
}

// keysAreSplit reports whether a `switch` on the way shares the changes to a key out between this output and another that
// names the same table. Each output knows the order of only its own changes.
func (f fit) keysAreSplit(w way) bool {
	own := w[len(w)-1]
	for _, other := range f.IcebergOutputs() {
		sameTable := !slices.ContainsFunc([]string{"catalog", "namespace", "table", "table_prefix", "table_suffix"}, func(name string) bool {
			return !reflect.DeepEqual(own.field(name), other.field(name))
		})
		if other.is(own) || !sameTable {
			continue
		}
		for _, theirs := range ways(f.Outputs, other, 0) {
			if splitsKeys(fork(w, theirs)) {
				return true
			}
		}
	}
	return false
}

// fork returns the last output that two ways share.
func fork(a, b way) (last Component) {
	for i := 0; i < min(len(a), len(b)) && a[i].is(b[i]); i++ {
		last = a[i]
	}
	return last
}

// rejections follows a rejected message back along its way, to what takes it.
func (f fit) rejections(w way) error {
	for i, outer := range slices.Backward(w[:len(w)-1]) {
		if resends(outer) {
			return ErrNoFallback
		}
		if outer.Name == "drop_on" && outer.field("error") == true {
			return nil
		}
		last, ok := f.lastResort(outer)
		if !ok || last.is(w[i+1]) {
			continue
		}
		if mayFail(last) && (f.Arrival || f.numbered && slices.ContainsFunc(w[:i], resends)) {
			return errReturns
		}
		return nil
	}
	// This project's inputs send the message again under its number, and http_server tells the sender.
	if allNamed(f.Sources(), append([]string{"http_server"}, numbered...)...) && !f.Buffered {
		return nil
	}
	return ErrNoFallback
}

// lastResort returns the last output of a `fallback`.
func (f fit) lastResort(fallback Component) (Component, bool) {
	outputs, _ := fallback.config.([]any)
	last := Component{Path: fmt.Sprintf("%s.fallback.%d", fallback.Path, len(outputs)-1), within: []Component{fallback.root()}}
	if i := slices.IndexFunc(f.Outputs, last.is); i >= 0 {
		return f.Outputs[i], true
	}
	return Component{}, false
}
