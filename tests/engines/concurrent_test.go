package engines

import (
	"fmt"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// A stream commits random changes to the ids in [0, hotKeys) until it is stopped.
type stream struct {
	// mu is held during each commit. Holding it pauses the stream and guards the fields below.
	mu      sync.Mutex
	model   *model
	commits int
	err     error
	stopped bool
	// contended is when Spark's running statement began, or zero.
	contended time.Time
}

const hotKeys = 40

func (s *stream) run(w *writer) {
	var last time.Time
	// The sleep paces the workload.
	for running := true; running; time.Sleep(300 * time.Millisecond) {
		s.paused(func() {
			running = !s.stopped && s.err == nil
			// The gaps grow while a statement runs, so that one of Spark's attempts to commit fits in, however slow the machine.
			if running && (s.contended.IsZero() || time.Since(last) > time.Since(s.contended)/3) {
				s.err = w.try(s.model.churn(0, hotKeys, 6))
				s.commits, last = s.commits+1, time.Now()
			}
		})
	}
}

func (s *stream) paused(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// lostRace matches how Spark gives up when our commits have invalidated its work.
var lostRace = regexp.MustCompile(`ValidationException|CommitFailedException|concurrently modified`)

// contend runs a statement against the stream and reports whether it won. If Spark gives up, which
// leaves the table as it was, the statement runs again during a pause.
func (s *stream) contend(l *lake, statement string) (won bool) {
	l.t.Helper()
	s.paused(func() { s.contended = time.Now() })
	_, err := l.spark.Try(statement)
	s.paused(func() { s.contended = time.Time{} })
	if err != nil {
		require.Regexp(l.t, lostRace, err.Error(), statement)
		s.paused(func() { l.spark.SQL("%s", statement) })
	}
	l.t.Logf("won=%t: %s", err == nil, statement)
	return err == nil
}

func TestUpsertsStayRightWhileSparkChangesTheTable(t *testing.T) {
	// Against position deletes Spark loses however often it tries.
	for encoding, retries := range map[string]int{"position": 2, "equality": 30} {
		t.Run(encoding, func(t *testing.T) {
			l, m := newLake(t), newModel()
			l.sparkCreates(`%s PARTITIONED BY (region) TBLPROPERTIES ('format-version'='2', 'write.upsert.enabled'='true',
				'write.delete.mode'='merge-on-read', 'write.delete.isolation-level'='snapshot',
				'commit.retry.num-retries'='%d', 'commit.retry.min-wait-ms'='5', 'commit.retry.max-wait-ms'='50')`, modelColumns, retries)
			w := l.start("write_mode: upsert", "identifier_fields: [id, region]", "delete_encoding: "+encoding)
			// Spark deletes only ids that the stream leaves alone, so the result does not depend on who is
			// first. Both kinds share their data files.
			w.commit(inserts(m.put(0, 2*hotKeys)...))

			s := &stream{model: m}
			var running sync.WaitGroup
			running.Go(func() { s.run(w) })
			defer running.Wait()
			defer s.paused(func() { s.stopped = true })

			checked := 0
			check := func(after string) {
				w.Until("the stream commits again", func() (again bool) {
					s.paused(func() { again = s.commits > checked+1 || s.err != nil })
					return again
				})
				s.paused(func() {
					require.NoError(t, s.err)
					// These are the rows that Spark has just deleted or moved.
					w.commit(m.churn(hotKeys, 2*hotKeys, 15))
					require.Empty(t, rig.Diff(m.all(), l.spark.Scan(table)), "after: %s", after)
					checked = s.commits
				})
			}
			sparkDeletes := func(remainder int) {
				s.contend(l, fmt.Sprintf("DELETE FROM db.t WHERE id >= %d AND id %% 3 = %d", hotKeys, remainder))
				s.paused(func() { m.drop(func(id int) bool { return id >= hotKeys && id%3 == remainder }) })
			}

			sparkDeletes(0)
			check("merge-on-read DELETE")

			won := s.contend(l, rewriteAll)
			require.True(t, won || encoding == "position", "equality deletes must not make Spark's compaction fail")
			check("rewrite_data_files")

			s.contend(l, "ALTER TABLE db.t ADD COLUMN due date AFTER id")
			s.contend(l, "ALTER TABLE db.t ALTER COLUMN qty TYPE bigint")
			s.contend(l, "ALTER TABLE db.t ADD PARTITION FIELD bucket(2, id)")
			s.contend(l, "ALTER TABLE db.t SET TBLPROPERTIES ('write.delete.mode'='copy-on-write')")
			s.paused(func() {
				m.each(func(row rig.Row) { row["due"] = nil })
				m.future(func(row rig.Row) { row["due"] = "2024-02-29" })
			})
			check("ALTER TABLE")
			rig.RequireRows(t, []rig.Row{{"key": "write.delete.mode", "value": "copy-on-write"}},
				l.spark.SQL("SHOW TBLPROPERTIES db.t ('write.delete.mode')"))

			sparkDeletes(1)
			check("copy-on-write DELETE")

			s.contend(l, rewriteAll)
			check("rewrite_data_files into the new partitions")
			s.paused(func() { rig.RequireRows(t, m.all(), rig.Scan(t, w.Config, table)) })
		})
	}
}
