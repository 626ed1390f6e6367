package benthos_test

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// stage is something of Benthos's own that stands between an input and the table.
type stage struct {
	// yaml is all but the input. ICEBERG stands for the output's field, and GATE for processors that can stall.
	yaml string
	// threads says that the pipeline section has processors, and labelled that there are two outputs.
	threads, labelled bool
	// settings are further ones of the output.
	settings string
	// model gives the rows that come of one.
	model func(order) []rig.Row
}

func changed(row rig.Row, name string, value any) rig.Row {
	row = maps.Clone(row)
	row[name] = value
	return row
}

func same(o order) []rig.Row { return []rig.Row{o.row()} }

func without(kind string) func(order) []rig.Row {
	return func(o order) []rig.Row {
		if o.kind() == kind {
			return nil
		}
		return same(o)
	}
}

func twin(o order) rig.Row { return changed(o.row(), "id", number(o.id+1000)) }

func tripled(o order) []rig.Row { return []rig.Row{o.row(), o.row(), twin(o)} }

const (
	gated  = "output: {ICEBERG, processors: [GATE]}\n"
	triple = `{mapping: 'root = [this, this, this.assign({"id": this.id + 1000})]'}, {unarchive: {format: json_array}}`
)

func processors(list string) string { return "pipeline: {THREADS processors: [" + list + "]}\n" }

var stages = map[string]stage{
	"nothing": {yaml: "output: {ICEBERG}", model: same},
	"mapping": {
		yaml: processors(`mapping: 'root = this.assign({"secret": "x"})'`) + gated, threads: true,
		model: func(o order) []rig.Row { return []rig.Row{changed(o.row(), "secret", "x")} },
	},
	"mutation": {
		yaml: processors(`mutation: 'root.tag = "m"'`) + gated, threads: true,
		model: func(o order) []rig.Row { return []rig.Row{changed(o.row(), "tag", "m")} },
	},
	"filter": {
		yaml: processors(`mapping: 'root = if this.kind.or("") == "private" { deleted() }'`) + gated, threads: true,
		model: without("private"),
	},
	"unarchive": {yaml: processors(triple) + gated, threads: true, model: tripled},
	"split":     {yaml: processors(triple+", {split: {size: 7}}") + gated, threads: true, model: tripled},
	"broker": {
		yaml:     `output: {broker: {outputs: [{label: main, ICEBERG}, {ICEBERG, processors: [GATE, {mutation: 'root.id = this.id + 1000'}]}]}}`,
		labelled: true,
		model:    func(o order) []rig.Row { return []rig.Row{o.row(), twin(o)} },
	},
	"switch": {
		yaml:     `output: {switch: {cases: [{check: 'this.id % 2 == 0', output: {label: main, ICEBERG}}, {output: {ICEBERG, processors: [GATE]}}]}}`,
		labelled: true, model: same,
	},
	"fallback": {
		yaml:    processors(`mapping: 'root = if this.kind == "odd" { throw("odd") }'`) + `output: {fallback: [{ICEBERG}, {file: {path: "REJECTED"}, processors: [GATE]}]}`,
		threads: true, settings: "on_bad_row: reject, ", model: without("odd"),
	},
	"buffer": {yaml: "buffer: {memory: {}}\n" + gated, model: same},
}

// The gate stalls the pipeline at one row, so that a kill falls in the middle of the second wave of changes. The
// row is of the kind odd, which the fallback takes.
const (
	stalled = "stalled at the gate"
	shut    = `{switch: [{check: 'this.id == 63', processors: [{log: {message: ` + stalled + `}}, {sleep: {duration: 1h}}]}]}`
	open    = `{noop: {}}`
)

const orderByVersion = `, order_by: '${! json("v") }'`

// cell is one input, stage and write mode.
type cell struct {
	lake
	source
	stage
	upserts bool
	// oneThread and ordered follow the remedies for shuffled changes.
	oneThread, ordered bool
}

func TestEachPipelineGivesTheModelsTableAfterAKillOrIsRefused(t *testing.T) {
	for input, newSource := range sources {
		for name, s := range stages {
			for _, mode := range []string{"append", "upsert"} {
				t.Run(input+"/"+name+"/"+mode, func(t *testing.T) {
					inEachBinary(t, func(l lake) {
						c := cell{lake: l, source: newSource(l.T), stage: s, upserts: mode == "upsert"}
						c.run(name)
					})
				})
			}
		}
	}
}

func (c *cell) run(stage string) {
	first, second := c.waves()
	c.write(first...)
	if stage == "buffer" && !c.finite {
		c.refuses(c.pipeline(open), "remove the `buffer`")
		return
	}
	if c.ordered = stage == "switch" && c.upserts; c.ordered {
		c.refuses(strings.ReplaceAll(c.pipeline(open), orderByVersion, ""), "set order_by in both")
	}
	if c.oneThread = c.finite && c.upserts && c.threads; c.oneThread {
		c.refuses(strings.Replace(c.pipeline(open), "threads: 1,", "", 1), "set pipeline.threads: 1")
	}
	want := c.table(slices.Concat(first, second))
	if c.finite {
		c.write(second...)
		c.kill(c.start(c.pipeline(shut)))
		if !c.upserts {
			kept, _ := rig.TryScan(c.T, c.config(), "shop.t") // The kill may come before the table is made.
			want = append(want, kept...)
		}
		c.start(c.pipeline(open)).Wait()
	} else {
		p := c.start(c.pipeline(shut))
		c.await(p, c.table(first))
		c.write(second...)
		c.kill(p)
		p = c.start(c.pipeline(open))
		// The last row shows that the replay has passed.
		last := order{id: 100}
		c.write(last)
		want = append(want, c.table([]order{last})...)
		c.await(p, want)
		p.Stop()
	}
	rig.RequireRows(c.T, want, c.rows())
}

// waves returns the changes before the gate is in sight, and those around it.
func (c *cell) waves() (first, second []order) {
	first, second = orders(0, 40, 0), orders(40, 80, 0)
	if c.upserts {
		second = slices.Concat(orders(0, 30, 1), orders(0, 20, 2), second, orders(10, 50, 3))
	}
	if c.upserts && c.deletes {
		second = append(second, orders(5, 15, -1)...)
	}
	return first, second
}

// kill ends a pipeline once the gate has stalled it, and what came before has had time to be stored.
func (c *cell) kill(p *rig.Pipeline) {
	if strings.Contains(c.yaml, "GATE") {
		p.WaitMessage(stalled)
		time.Sleep(200 * time.Millisecond) // Only picks the moment of the kill: the table must come out right after any.
	}
	p.Kill()
}

func (c *cell) pipeline(gate string) string {
	settings, threads, fields := c.settings, "", ""
	if c.upserts {
		settings += "write_mode: upsert, identifier_fields: [id]"
	}
	if c.ordered {
		settings += orderByVersion
	}
	if c.oneThread {
		threads = "threads: 1,"
	}
	if c.labelled {
		fields = "output_label: main"
	}
	rejected := filepath.Join(c.TempDir(), "rejected.jsonl")
	return c.with(fields) + strings.NewReplacer("ICEBERG", c.iceberg(settings), "GATE", gate, "THREADS", threads, `"REJECTED"`, strconv.Quote(rejected)).Replace(c.yaml)
}

// table returns the rows that the changes lead to.
func (c *cell) table(changes []order) (rows []rig.Row) {
	byKey := map[any]rig.Row{}
	for _, o := range changes {
		for _, row := range c.model(o) {
			rows = append(rows, row)
			if byKey[row["id"]] = row; o.version < 0 {
				delete(byKey, row["id"])
			}
		}
	}
	if c.upserts {
		return slices.Collect(maps.Values(byKey))
	}
	return rows
}
