package benthos_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

const upsertByID = "write_mode: upsert, identifier_fields: [id], "

func TestAProcessorSeesSingleRowsOfALargeFile(t *testing.T) {
	var rows, want []rig.Row
	for id := range 30_000 {
		rows = append(rows, rig.Row{"id": number(id), "private": id%3 == 0, "note": strings.Repeat("x", 40)})
		if id%3 != 0 {
			want = append(want, changed(rows[id], "tag", "m"))
		}
	}
	const both = `{mapping: 'root = if this.private.or(false) { deleted() }'}, {mutation: 'root.tag = "m"'}`
	for name, yaml := range map[string]string{
		"in the pipeline": "pipeline: {processors: [" + both + "]}\noutput: {ICEBERG}",
		"on the output":   "output: {ICEBERG, processors: [" + both + "]}",
	} {
		t.Run(name, func(t *testing.T) {
			inEachBinary(t, func(l lake) {
				output := strings.Replace(l.iceberg(""), "count: 50, ", "", 1)
				l.start(linesOf(l.T, rows) + strings.Replace(yaml, "ICEBERG", output, 1)).Wait()
				rig.RequireRows(l.T, want, l.rows())
			})
		})
	}
}

func TestAProcessorFromTheCommandLineSeesSingleRowsDespitePack(t *testing.T) {
	inEachBinary(t, func(l lake) {
		rows := []rig.Row{{"id": number(1)}, {"id": number(2)}}
		config := rig.Config(l.T, strings.Replace(linesOf(l.T, rows), "dlc_lines: {}", "dlc_lines: {pack: true}", 1)+"output: {"+l.iceberg("")+"}")
		rig.StartCommand(l.T, exec.Command(l.program, "run", "--set", `pipeline.processors=[mutation: root.n = 7]`, config)).Wait()
		rig.RequireRows(l.T, []rig.Row{changed(rows[0], "n", number(7)), changed(rows[1], "n", number(7))}, l.rows())
	})
}

func TestARowOnWhichMaskingFailsIsNotStored(t *testing.T) {
	rows := []rig.Row{{"id": number(1), "email": "a", "ssn": "1"}, {"id": number(2), "email": nil, "ssn": "2"}}
	const mask = `{mutation: "root.email = this.email.uppercase()\nroot.ssn = deleted()"}`
	masked := rig.Row{"id": number(1), "email": "A"}
	t.Run("by default", func(t *testing.T) {
		inEachBinary(t, func(l lake) {
			p := l.start(linesOf(l.T, rows[1:]) + "pipeline: {processors: [" + mask + "]}\noutput: {" + l.iceberg("") + "}")
			p.WaitMessage("put a `catch` after it")
			stored, _ := rig.TryScan(l.T, l.config(), "shop.t")
			require.Empty(l, stored)
		})
	})
	t.Run("under a fallback", func(t *testing.T) {
		inEachBinary(t, func(l lake) {
			rejected := filepath.Join(l.TempDir(), "rejected.jsonl")
			l.start(linesOf(l.T, rows) + fmt.Sprintf("pipeline: {processors: [%s]}\noutput: {fallback: [{%s}, {file: {path: %q}}]}",
				mask, l.iceberg("on_bad_row: reject"), rejected)).Wait()
			rig.RequireRows(l.T, []rig.Row{masked}, l.rows())
			text, err := os.ReadFile(rejected)
			require.NoError(l, err)
			rig.RequireRows(l.T, rows[1:], rig.Rows(l.T, string(text)))
		})
	})
	t.Run("unless it is caught", func(t *testing.T) {
		inEachBinary(t, func(l lake) {
			l.start(linesOf(l.T, rows) + "pipeline: {processors: [" + mask + `, {catch: [mapping: root.id = this.id]}]}` + "\noutput: {" + l.iceberg("") + "}").Wait()
			rig.RequireRows(l.T, []rig.Row{masked, {"id": number(2), "email": nil}}, l.rows())
		})
	})
}

func TestChangesWhoseMetadataWasRemovedAreNotApplied(t *testing.T) {
	for _, removal := range []string{"meta = deleted()", "meta operation = deleted()", "meta dlc_origin = deleted()"} {
		t.Run(removal, func(t *testing.T) {
			inEachBinary(t, func(l lake) {
				s := sources["mysql"](l.T)
				s.write(order{id: 1})
				p := l.start(s.with("") + fmt.Sprintf(`pipeline: {processors: [mutation: 'if @operation == "delete" { %s }']}`, removal) +
					"\noutput: {" + l.iceberg(upsertByID+"on_bad_row: dead_letter") + "}")
				l.await(p, same(order{id: 1}))
				s.write(order{1, -1})
				p.WaitMessage("a processor has removed the metadata")
			})
		})
	}
}

func TestKafkaRecordsWhoseMetadataWasRemovedAreStillAppendedOnce(t *testing.T) {
	inEachBinary(t, func(l lake) {
		c := cell{lake: l, source: sources["kafka"](l.T), stage: stages["split"]}
		c.yaml = strings.Replace(c.yaml, triple, triple+", {mapping: meta = deleted()}", 1)
		c.run("split")
	})
}

func TestAFileThatCanOnlyDropRejectedRowsIsRefused(t *testing.T) {
	for name, output := range map[string]string{
		"no fallback":          "{ICEBERG}",
		"last of a fallback":   "{fallback: [{reject: no}, {ICEBERG}]}",
		"retried in its place": "{fallback: [{retry: {output: {ICEBERG}}}, {drop: {}}]}",
	} {
		t.Run(name, func(t *testing.T) {
			inEachBinary(t, func(l lake) {
				yaml := linesOf(l.T, same(order{})) + "output: " + strings.Replace(output, "ICEBERG", l.iceberg("on_bad_row: reject"), 1)
				l.refuses(yaml, "no `fallback` takes the rejected messages")
			})
		})
	}
}

func TestAReloadedFileIsJudgedAgain(t *testing.T) {
	inEachBinary(t, func(l lake) {
		yaml := "input: {generate: {interval: 1h, mapping: 'root.id = 1'}}\noutput: {" + l.iceberg(upsertByID) + "}\nhttp: {enabled: false}\n"
		config := rig.WriteFile(l.T, "pipeline.yaml", yaml)
		p := rig.StartCommand(l.T, exec.Command(l.program, "run", "--watcher", config))
		l.await(p, []rig.Row{{"id": number(1)}})
		require.NoError(l, os.WriteFile(config, []byte(yaml+"pipeline: {processors: [noop: {}]}\n"), 0o600))
		p.WaitMessage("set pipeline.threads: 1")
	})
}

func TestEachStreamIsJudgedByItsOwnFile(t *testing.T) {
	inEachBinary(t, func(l lake) {
		rows := slices.Concat(same(order{1, 0}), same(order{1, 1}))
		dir := l.TempDir()
		for name, yaml := range map[string]string{
			"orders.yaml": linesOf(l.T, rows) + "output: {" + l.iceberg(upsertByID) + "}",
			"other.yaml":  "input: {generate: {interval: 1h, mapping: 'root = 1'}}\npipeline: {processors: [noop: {}]}\noutput: {drop: {}}",
		} {
			require.NoError(l, os.WriteFile(filepath.Join(dir, name), []byte(yaml), 0o600))
		}
		l.await(rig.StartCommand(l.T, exec.Command(l.program, "streams", "--set", "http.enabled=false", dir)), rows[1:])
	})
}

func TestADatabaseInputFindsAnOutputThatIsAResource(t *testing.T) {
	inEachBinary(t, func(l lake) {
		s := sources["mysql"](l.T)
		s.write(order{id: 1})
		p := l.start(s.with("") + "output: {resource: lake}\noutput_resources: [{label: lake, " + l.iceberg(upsertByID) + "}]")
		l.await(p, same(order{id: 1}))
	})
}
