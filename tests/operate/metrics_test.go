package operate

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

const orders = `table="shop.orders"`

func TestMetricsCountWhatWasWritten(t *testing.T) {
	s := newSite(t)
	config := s.yaml("write_mode: upsert", "identifier_fields: [id]", "on_bad_row: dead_letter")
	began := time.Now().Unix()
	p := rig.Start(t, config)
	s.send("orders", id(1), id(2), id(3))
	s.waitAcknowledged(p, 3)
	s.send("orders", "-"+id(1), `{"id":"one"}`, id(4))
	s.waitAcknowledged(p, 6)

	var files, bytes float64
	require.NoError(t, filepath.WalkDir(s.warehouse, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.Contains(path, "/orders/") || filepath.Ext(path) != ".parquet" {
			return err
		}
		info, err := entry.Info()
		files, bytes = files+1, bytes+float64(info.Size())
		return err
	}))
	require.EqualValues(t, 4, s.metric("dlc_rows_total", orders, `operation="write"`))
	require.EqualValues(t, 1, s.metric("dlc_rows_total", orders, `operation="delete"`))
	require.EqualValues(t, 1, s.metric("dlc_bad_rows_total", orders))
	require.EqualValues(t, 2, s.metric("dlc_commit_duration_seconds_count", orders))
	require.EqualValues(t, 3, s.metric("dlc_index_keys", orders))
	require.EqualValues(t, 2, s.metric("dlc_table_files", orders, `content="data"`))
	require.EqualValues(t, 1, s.metric("dlc_table_files", orders, `content="deletes"`))
	require.Equal(t, files, s.metric("dlc_written_files_total", orders))
	require.Equal(t, bytes, s.metric("dlc_written_bytes_total", orders))
	require.Equal(t, bytes, s.metric("dlc_table_bytes", orders))
	require.GreaterOrEqual(t, s.metric("dlc_last_commit_timestamp_seconds", orders), float64(began))
	p.Stop()

	s.rewind()
	p = rig.Start(t, config)
	s.waitAcknowledged(p, 6)
	require.EqualValues(t, 5, s.metric("dlc_skipped_rows_total", orders))
}

func (s *site) rewind() {
	var start kadm.Offsets
	start.AddOffset(topic, 0, 0, -1)
	require.NoError(s.t, s.Admin.CommitAllOffsets(s.t.Context(), group, start))
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(rig.Root(), path))
	require.NoError(t, err)
	return string(text)
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, "deploy/grafana-dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func TestDashboardAlertsAndManualNameTheMetricsThatAreServed(t *testing.T) {
	s := newSite(t)
	p := rig.Start(t, s.yaml(noParking, "write_mode: upsert", "identifier_fields: [id]", "optimize: {enabled: true, interval: 1s, min_files: 2}"))
	for n := range 3 {
		s.send("orders", id(n))
		s.waitAcknowledged(p, int64(n+1))
	}
	p.Until("files are rewritten", func() bool { return s.metric("dlc_optimize_removed_total", orders, `kind="data_files"`) >= 2 })
	s.send("orders", `{"id":"one"}`)
	s.waitUnready(p, "shop.orders")
	p.Until("the table's state is exported", func() bool {
		_, page := s.call(http.MethodGet, "/metrics", "")
		return strings.Contains(page, "dlc_load_seconds_left{")
	})
	_, page := s.call(http.MethodGet, "/metrics", "")

	metricName := regexp.MustCompile(`\b(dlc|input|output|process|go)(_[a-z]+)+\b`)
	for _, path := range []string{"deploy/grafana-dashboard.json", "deploy/alerts.yaml"} {
		names := metricName.FindAllString(read(t, path), -1)
		require.NotEmpty(t, names)
		for _, name := range names {
			require.Regexp(t, `(?m)^`+name+`[{ ]`, page, "%s names %s", path, name)
		}
	}
	submatches := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		slices.Sort(found)
		return slices.Compact(found)
	}
	manual := read(t, "docs/operations.md") + read(t, "docs/optimize.md")
	require.Equal(t, submatches(`# TYPE (dlc_\w+)`, page), submatches("(?m)^\\| `(dlc_\\w+)", manual))
	require.Equal(t, submatches(`alert: (\w+)`, read(t, "deploy/alerts.yaml")), submatches("(?m)^\\| `(Dlc\\w+)", manual))
}

func promtool(t *testing.T, args ...string) {
	out, err := exec.Command(rig.Program(t, "promtool", "promtool"), args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	cases := read(t, "tests/operate/alerts_test.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "deploy/alerts.yaml"), -1) {
		require.Contains(t, cases, "alertname: "+alert[1])
	}
	promtool(t, "test", "rules", "alerts_test.yaml")
}

func TestDashboardQueriesAreValid(t *testing.T) {
	var rules []map[string]string
	for _, query := range dashboardQueries(t) {
		query = strings.NewReplacer("$__rate_interval", "1m", "$instance", ".*", "$table", ".*").Replace(query)
		rules = append(rules, map[string]string{"record": "panel", "expr": query})
	}
	file, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	require.NoError(t, err)
	promtool(t, "check", "rules", "--lint=none", rig.WriteFile(t, "rules.json", string(file)))
}

func TestManualsMappingDropsTheHistogram(t *testing.T) {
	s := newSite(t)
	snippet := regexp.MustCompile("(?s)```yaml\n(metrics:.*?)```").FindStringSubmatch(read(t, "docs/operations.md"))
	p := rig.Start(t, s.yaml()+snippet[1])
	s.send("orders", id(1))
	s.waitAcknowledged(p, 1)
	require.EqualValues(t, 1, s.metric("dlc_rows_total", orders))
	require.Zero(t, s.metric("dlc_commit_duration_seconds_count"))
}
