package catalogs

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/tencenttest"
)

// A duet is Tencent's clients and ours on one mock.
type duet struct {
	site
	mock   *dlctest.Server
	theirs *tencenttest.Writer
}

func TestTencentsClients(t *testing.T) {
	t.Parallel()
	mock := dlctest.Start(t, dlctest.Behaviour{LakeFSPaths: true})
	mock.Record()
	d := duet{site: mockSite(mock).with("lock.heartbeat-interval-ms", "100"), mock: mock, theirs: tencenttest.Start(t, mock)}
	external := d
	external.Warehouse = externalWarehouse

	t.Run("appends to a native table lose nothing", func(t *testing.T) { d.interleave(t, "append") })
	t.Run("upserts to an external table lose nothing", func(t *testing.T) { external.interleave(t, "position") })
	// Tencent's client swallows most errors, even that of an alter.
	t.Run("the mock refuses none of their requests", func(t *testing.T) {
		for _, r := range mock.Requests() {
			// Their heartbeats run on a thread of their own, so the last can arrive after the unlock.
			late := r.Action == "ReportHeartbeatMetaData" && strings.HasPrefix(r.Error, "ResourceNotFound")
			if r.Java && !late && !strings.HasPrefix(r.Error, "RequestLimitExceeded") {
				require.Empty(t, r.Error, "%s %s", r.Action, r.Body)
			}
		}
	})
	t.Run("the requests differ only as the guide says", func(t *testing.T) {
		names, err := d.open(t).List(t.Context(), "")
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("[shop] shop [%s, %s]", names[0].Table, names[1].Table), d.do(t, "browse", d.namespace))
		require.ElementsMatch(t, explained(t), differences(t, mock.Requests()))
	})
}

func (d duet) do(t *testing.T, words ...any) string {
	t.Helper()
	answer, err := d.theirs.Do(words...)
	require.NoError(t, err)
	return answer
}

func (d duet) interleave(t *testing.T, mode string) {
	name := d.newName()
	settings := maps.Clone(modes[mode])
	settings["table_properties"] = fields{"commit.retry.num-retries": "100", "commit.retry.max-wait-ms": "200"}
	ours := d.start(t, name, settings)
	ours.write(event{"c", 0, "ours"})

	var theirRows []rig.Row
	appendTheirs := func() error {
		row := rig.Row{"id": 1000 + len(theirRows), "value": "theirs"}
		theirRows = append(theirRows, row)
		_, err := d.theirs.Do("append", name.Namespace, name.Table, row["id"], row["value"])
		return err
	}
	writeOurs := func() error {
		n := len(ours.sent)
		return ours.try(event{"c", n, "ours"}, event{"u", 0, fmt.Sprint("ours", n)})
	}
	d.collide(t, appendTheirs, writeOurs)
	d.collide(t, writeOurs, appendTheirs)
	var race errgroup.Group
	for _, commit := range []func() error{appendTheirs, writeOurs} {
		race.Go(func() (err error) {
			for i := 0; i < 6 && err == nil; i++ {
				err = commit()
			}
			return err
		})
	}
	require.NoError(t, race.Wait())

	want := append(wanted(ours), theirRows...)
	rig.RequireRows(t, want, readRows(t, d.open(t), name))
	d.do(t, "add-column", name.Namespace, name.Table, "note")
	require.NoError(t, writeOurs())
	d.requireTheyRead(t, name, append(wanted(ours), theirRows...))
	require.Equal(t, []string{"id bigint", "value string", "note string"}, d.mock.Columns(name.Namespace, name.Table))
	require.Zero(t, d.mock.Locks())
}

func (d duet) requireTheyRead(t *testing.T, name lake.Name, want []rig.Row) {
	t.Helper()
	rig.RequireRows(t, want, rig.Rows(t, d.do(t, "read", name.Namespace, name.Table)))
}

// collide holds the first commit's alter back until the second, which has the same base, waits for the lock.
// Were the lock not shared, the second would land and the first would then undo it.
func (d duet) collide(t *testing.T, first, second func() error) {
	t.Helper()
	var held, met atomic.Bool
	var both errgroup.Group
	d.mock.Before(func(action string) {
		if action != "AlterDMSTable" || held.Swap(true) {
			return
		}
		both.Go(second)
		checks := d.mock.Calls("CheckLockMetaData")
		met.Store(rig.Poll(func() bool { return d.mock.Locks() == 2 && d.mock.Calls("CheckLockMetaData") >= checks+2 }))
		awaitCalls(t, d.mock, "ReportHeartbeatMetaData", 3)
	})
	defer d.mock.Before(nil)
	both.Go(first)
	require.NoError(t, both.Wait())
	require.True(t, met.Load(), "the second writer never waited for the first one's lock")
}

// usage holds what each field of each action was set to, under "Action Field.Path". An action's own key is "Action -".
type usage map[string]map[string]bool

func (u usage) add(key string, value any) {
	note := func(key, text string) {
		if u[key] == nil {
			u[key] = map[string]bool{}
		}
		u[key][text] = true
	}
	switch value := value.(type) {
	case map[string]any:
		for field, item := range value {
			u.add(strings.Replace(key+"."+field, " -.", " ", 1), item)
		}
		note(key, "{}")
	case []any:
		for _, item := range value {
			u.add(key, item)
		}
		note(key, "[]")
	default:
		text, _ := json.Marshal(value)
		note(key, string(text))
	}
}

// ownValue matches the fields that say which lock or which version of a table a request is about. Only their types
// are compared.
var ownValue = regexp.MustCompile(` (LockId|Asset\.Params\.(Key|Value))$`)

func (u usage) values(key string) []string {
	values := slices.Sorted(maps.Keys(u[key]))
	if !ownValue.MatchString(key) {
		return values
	}
	for i, value := range values {
		var decoded any
		_ = json.Unmarshal([]byte(value), &decoded) // It was encoded above.
		values[i] = fmt.Sprintf("%T", decoded)
	}
	return slices.Compact(values)
}

// differences returns each action that only one side calls, and each field of the others that the sides fill
// differently, as "Action Field how".
func differences(t *testing.T, requests []dlctest.Request) (found []string) {
	ours, theirs, all := usage{}, usage{}, usage{}
	for _, r := range requests {
		var body any
		require.NoError(t, json.Unmarshal(r.Body, &body))
		all.add(r.Action+" -", body)
		map[bool]usage{true: theirs, false: ours}[r.Java].add(r.Action+" -", body)
	}
	for key := range all {
		action, field, _ := strings.Cut(key, " ")
		shared := ours[action+" -"] != nil && theirs[action+" -"] != nil
		switch {
		case !shared && field != "-":
		case theirs[key] == nil:
			found = append(found, key+" Only ours")
		case ours[key] == nil:
			found = append(found, key+" Only theirs")
		case !slices.Equal(ours.values(key), theirs.values(key)):
			found = append(found, key+" Another value")
			t.Logf("%s: ours %.200v, theirs %.200v", key, ours.values(key), theirs.values(key))
		}
	}
	return found
}

// explained reads the table of differences in the guide, in the spelling of differences.
func explained(t *testing.T) (rows []string) {
	guide, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "dlc.md"))
	require.NoError(t, err)
	row := regexp.MustCompile("(?m)^\\| `(\\w+)` \\| `?([\\w.-]+)`? \\| (Only ours|Only theirs|Another value) \\| \\S")
	for _, m := range row.FindAllStringSubmatch(string(guide), -1) {
		rows = append(rows, strings.Join(m[1:], " "))
	}
	return rows
}
