package output

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/pipeline"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

var (
	errNoOrigin = errors.New("a processor has removed the metadata that says what a row's change is and where it stands in its source: " +
		"keep the keys `" + change.OriginKey + "` and `operation`, which `meta = deleted()` removes")
	errUnpacked = errors.New("a processor has changed the rows of a packed message, so their operations are no longer known: " +
		"remove `pack: true` from the input")
	errTypedChanged = errors.New("something that the configuration does not show has changed a message on its way from the database input: " +
		"set `pack: false` on the input")
)

// Needs returns what the output asks of the pipeline around it.
func (c Config) Needs() (needs pipeline.Needs) {
	needs.Records = c.decoding.Format != "row" || c.decoding.Audit.Enabled
	for _, r := range c.rules {
		if r.Skip {
			continue
		}
		needs.Upserts = needs.Upserts || r.Settings.Upserts()
		needs.Arrival = needs.Arrival || r.Settings.Upserts() && !r.OrderBy.IsSet()
		needs.Rejects = needs.Rejects || r.Settings.OnBadRow == config.Reject
		for _, t := range []route.Template{r.Namespace, r.Table, r.OrderBy} {
			needs.Records = needs.Records || strings.Contains(sharedByRecords.ReplaceAllString(t.Text, ""), "${!")
		}
	}
	return needs
}

// sharedByRecords matches the usual interpolations that read nothing of a Kafka record but its topic, its partition or its row.
var sharedByRecords = regexp.MustCompile(`\$\{!\s*(@kafka_(topic|partition)|meta(data)?\("kafka_(topic|partition)"\)|this(\.\w+)+)\s*\}`)

// needsOf is Needs for an output that has not been constructed.
func needsOf(output pipeline.Component) (pipeline.Needs, error) {
	conf, err := output.Parse(Spec())
	if err != nil {
		return pipeline.Needs{}, err
	}
	config, err := parseWriting(&reader{conf: conf, linting: true})
	return config.Needs(), err
}

// guard finds, message by message, what the configuration alone does not show to be unsafe.
type guard struct {
	// numbered says that every message is known to come from one of our inputs.
	numbered bool
	// deletesByMetadata says that only a record's metadata could show it to be a delete.
	deletesByMetadata bool
	// shuffles reports whether messages may have overtaken one another.
	shuffles func() bool
	// returns says that a message that the output fails is known to go back to its input.
	returns bool
	// mayEnd says that the inputs may run out of messages, and database that one of them may read a database.
	mayEnd, database bool
	// unordered says that the inputs are known not to tell where its messages stand in their source.
	unordered bool
}

// newGuard refuses an output that does not fit its pipeline.
func newGuard(res *service.Resources, config Config) (guard, error) {
	if err := shim.Verify(res); err != nil {
		return guard{}, err
	}
	g := guard{deletesByMetadata: config.decoding.Format == "row" && config.Needs().Upserts, mayEnd: true, database: true}
	if p := pipeline.Around(res, Name); p != nil {
		g.numbered, g.returns = p.Numbered(), p.Returns()
		g.mayEnd, g.database, g.unordered = p.MayEnd(), p.ReadsDatabase(), p.Unordered()
		g.shuffles = func() bool { return p.Parallel }
		return g, p.Refusal()
	}
	if config.Needs().Rejects && !strings.HasSuffix(strings.Join(shim.Path(res), "."), "fallback.0") {
		return g, pipeline.ErrNoFallback
	}
	g.shuffles = sync.OnceValue(shim.RunsThreads)
	return g, shim.VerifyStacks()
}

// restoreOrigin gives a Kafka record back the origin that a processor has removed with the rest of its metadata. It
// fails for any other message that has lost its origin, and where the metadata may have said what the change is.
func (g guard) restoreOrigin(msg *service.Message) (*service.Message, error) {
	if format.OriginOf(msg) != nil {
		return msg, nil
	}
	origin := shim.FirstOrigin(msg)
	switch {
	case origin == nil && !g.numbered:
		return msg, nil // It comes from one of Benthos's own inputs.
	case origin == nil || origin.Shape != nil || g.deletesByMetadata:
		return msg, errNoOrigin
	}
	restored := msg.Copy()
	restored.MetaSetMut(change.OriginKey, origin)
	return restored, nil
}

// checkOperations fails if a database input's message, which now has so many rows, no longer says what each change is.
func checkOperations(msg *service.Message, body []byte, origin *change.Origin, rows int) error {
	if origin == nil || origin.Shape == nil {
		return nil
	}
	if origin.Block != nil && !bytes.Equal(body, origin.Block) {
		return errTypedChanged
	}
	if origin.Count > 1 && origin.Count != uint64(rows) {
		return errUnpacked
	}
	if _, known := msg.MetaGetMut("operation"); !known && origin.Ops == nil {
		return errNoOrigin
	}
	return nil
}

// order says why a part's place among the changes to its keys is unknown, or returns nil.
func (g guard) order(part *write.Part, rule *route.Rule) error {
	if part.Origin != nil || part.Log != "" || rule.OrderBy.IsSet() || part.Target == nil || !part.Target.Settings.Upserts() || !g.shuffles() {
		return nil
	}
	return pipeline.ErrThreads
}

// branchOf names an output by the turns that lead to it, as "1" for the second output of a broker. Last turns to a
// first output are left out, so the name stays when an output is put first in a new fallback or broker.
func branchOf(res *service.Resources) string {
	path := shim.Path(res)
	turns := slices.DeleteFunc(slices.Clone(path), func(step string) bool {
		_, err := strconv.Atoi(step)
		return err != nil
	})
	if slices.Contains(path, "output_resources") {
		turns = append([]string{res.Label()}, turns...)
	}
	for len(turns) > 0 && turns[len(turns)-1] == "0" {
		turns = turns[:len(turns)-1]
	}
	return strings.Join(turns, ".")
}
