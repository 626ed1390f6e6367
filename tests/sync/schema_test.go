package sync_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

func TestSchemaChangesAreFollowedByDefault(t *testing.T) {
	onBoth(t, func(t *testing.T, d *database) {
		d.Run("CREATE TABLE t (id int PRIMARY KEY, a int, gone int)", "INSERT INTO t VALUES (1, 10, 100)")
		p := d.start(settings{})
		d.mirrored(p, "t")

		d.Run("ALTER TABLE t RENAME COLUMN a TO b", "ALTER TABLE t "+fmt.Sprintf(d.Retype, "b", "bigint"), "INSERT INTO t VALUES (2, 9007199254740993, 200)")
		d.mirrored(p, "t")
		d.Run("ALTER TABLE t ADD COLUMN c int DEFAULT 7")
		d.mirrored(p, "t")

		d.Run("ALTER TABLE t DROP COLUMN gone", "INSERT INTO t VALUES (3, 30, 8)")
		d.holds(p, "t", `{"id":1,"b":10,"gone":100,"c":7} {"id":2,"b":9007199254740993,"gone":200,"c":7} {"id":3,"b":30,"gone":null,"c":8}`)
		d.Run("ALTER TABLE t ADD COLUMN gone varchar(10)", "UPDATE t SET gone = 'back' WHERE id = 3")
		d.mirrored(p, "t")

		d.Run("INSERT INTO t (id) VALUES (4); TRUNCATE TABLE t; INSERT INTO t (id) VALUES (5)")
		d.mirrored(p, "t")
		kept := d.Rows("t")
		d.Run("ALTER TABLE t RENAME TO u")
		d.mirrored(p, "u")
		rig.RequireRows(t, kept, rig.Scan(t, p.Config, d.Name+".t"))

		d.Run("CREATE TABLE t (name varchar(10) PRIMARY KEY, b varchar(10))", "INSERT INTO t VALUES ('made', 'again')")
		d.mirrored(p, "t")
	})
}

func TestEachKindUnderEachPolicy(t *testing.T) {
	const one = `{"id":1,"a":10}`
	for kind, c := range map[string]struct {
		statements string
		// applied and ignored are what the lake's table t then holds. Empty means that there is none.
		applied, ignored string
	}{
		"add_column": {
			"ALTER TABLE t ADD b int DEFAULT 5; INSERT INTO t VALUES (2, 20, 6)",
			`{"id":1,"a":10,"b":5} {"id":2,"a":20,"b":6}`, one + `{"id":2,"a":20}`,
		},
		"rename_column": {
			"ALTER TABLE t RENAME COLUMN a TO b, RENAME COLUMN id TO k; INSERT INTO t VALUES (2, 20); UPDATE t SET b = 11 WHERE k = 1",
			`{"k":1,"b":11} {"k":2,"b":20}`, `{"id":1,"a":11} {"id":2,"a":20}`,
		},
		"change_type": {
			"ALTER TABLE t MODIFY a bigint; INSERT INTO t VALUES (2, 20), (3, 5000000000)",
			one + `{"id":2,"a":20} {"id":3,"a":5000000000}`, one + `{"id":2,"a":20}`,
		},
		"truncate_table": {"TRUNCATE t; INSERT INTO t VALUES (2, 20)", `{"id":2,"a":20}`, one + `{"id":2,"a":20}`},
		"drop_column":    {"ALTER TABLE t DROP a; INSERT INTO t VALUES (2)", `{"id":1} {"id":2}`, one + `{"id":2,"a":null}`},
		"rename_table":   {"RENAME TABLE t TO u", "", one},
		"drop_table":     {"DROP TABLE t", "", one},
	} {
		t.Run(kind, func(t *testing.T) {
			// One pipeline has a database for each policy, so that routes set them.
			failing := onMySQL(t)
			databases := map[string]*database{"fail": failing}
			routes, all := "", failing.Name
			for _, policy := range []string{"apply", "ignore", "log"} {
				d := openMySQL(t, "mysql")
				databases[policy], all = d, all+"|"+d.Name
				routes += fmt.Sprintf(`{match: '%s\..*', schema_changes: {%s: %s}},`, d.Name, kind, policy)
			}
			for _, d := range databases {
				d.Run("CREATE TABLE t (id int PRIMARY KEY, a int)", "INSERT INTO t VALUES (1, 10)")
			}
			source := *failing.Database
			source.Name = "(" + all + ")"
			whole := database{&source, t, failing.warehouse}
			p := whole.start(settings{output: fmt.Sprintf("on_bad_row: dead_letter, schema_changes: {%s: fail}, routes: [%s]", kind, routes)})
			for _, d := range databases {
				d.mirrored(p, "t")
			}

			for policy, want := range map[string]string{"apply": c.applied, "ignore": c.ignored, "log": c.ignored} {
				d := databases[policy]
				d.Run(c.statements, "CREATE TABLE later (id int PRIMARY KEY)", "INSERT INTO later VALUES (1)")
				d.mirrored(p, "later")
				if want == "" {
					_, err := rig.TryScan(t, p.Config, d.Name+".t")
					require.ErrorContains(t, err, "there is no table")
				} else {
					d.holds(p, "t", want)
				}
				if kind == "rename_table" {
					d.mirrored(p, "u")
				}
			}
			warning := func(policy string) string {
				return `level=warning msg="[^\n]*schema_changes\.` + kind + `[^\n]*` + databases[policy].Name + `\.t\b`
			}
			require.Regexp(t, warning("log"), p.Log())
			require.NotRegexp(t, warning("ignore"), p.Log())

			failing.Run(c.statements)
			failing.parks(p, failing.Name+".t", "schema_changes."+kind+" is fail")
			rig.RequireRows(t, rig.Rows(t, one), rig.Scan(t, p.Config, failing.Name+".t"))
		})
	}
}

// mayCutValues has MySQL cut a value that a new type cannot hold, so that the lake cannot make the cast by itself.
func (d *database) mayCutValues() {
	if d.Input == "dlc_mysql_cdc" {
		d.Run("SET sql_mode = ''")
	}
}

func TestImpossibleTypeChangeNamesAWayOutThatWorks(t *testing.T) {
	onBoth(t, func(t *testing.T, d *database) {
		d.Run("CREATE TABLE t (id int PRIMARY KEY, a int)", "INSERT INTO t VALUES (1, 10)")
		p := d.start(settings{})
		d.mirrored(p, "t")
		d.mayCutValues()
		d.Run("ALTER TABLE t "+fmt.Sprintf(d.Retype, "a", "varchar(10)"), "INSERT INTO t VALUES (2, 'two')")
		d.parks(p, d.Name+".t", "int", "string", "route the table to a new name")

		p = d.start(settings{output: "schema_changes: {change_type: reload}"})
		d.mirrored(p, "t")
		d.Run("DELETE FROM t WHERE id = 2", "ALTER TABLE t "+fmt.Sprintf(d.Retype, "id", "varchar(10)"), "INSERT INTO t VALUES ('x', 'y')")
		d.mirrored(p, "t")
	})
}

func TestPinnedTypeAndANewNameGetPastATypeChange(t *testing.T) {
	d := onMySQL(t)
	d.shards()
	p := d.start(settings{output: "table: t", input: "pipeline_id: p"})
	d.merged(p)
	d.mayCutValues()
	d.Run("ALTER TABLE t_1 MODIFY a varchar(10)", "INSERT INTO t_1 VALUES (3, 'three')")
	d.parks(p, "`columns`")
	d.holds(d.start(settings{output: "table: t2, source_column: s, columns: [{name: a, type: STRING}]", input: "pipeline_id: p"}), "t2", fmt.Sprintf(
		`{"id":1,"a":"1","s":"p/%s.t_1"} {"id":2,"a":"2","s":"p/%[1]s.t_2"} {"id":3,"a":"three","s":"p/%[1]s.t_1"}`, d.Name))
}

func TestNewPrimaryKeyIsFollowed(t *testing.T) {
	d := onMySQL(t)
	d.Run("CREATE TABLE t (id int PRIMARY KEY, part int NOT NULL)", "INSERT INTO t VALUES (1, 1)")
	p := d.start(settings{})
	d.mirrored(p, "t")
	d.Run("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, part)", "INSERT INTO t VALUES (1, 2), (1, 3)", "DELETE FROM t WHERE part = 2")
	d.mirrored(p, "t")
	d.Run("ALTER TABLE t DROP PRIMARY KEY", "INSERT INTO t VALUES (1, 1)")
	d.mirrored(p, "t")
	d.Run("ALTER TABLE t ADD k int AUTO_INCREMENT PRIMARY KEY", "DELETE FROM t WHERE k = 1")
	d.mirrored(p, "t")
}

func TestAppendTableKeepsItsHistory(t *testing.T) {
	d := onMySQL(t)
	d.Run("CREATE TABLE events (id int PRIMARY KEY)", "INSERT INTO events VALUES (1)")
	p := d.start(settings{output: appendEvents})
	d.mirrored(p, "events")
	// It holds only what the source holds, so a reload loses nothing.
	d.Run("ALTER TABLE events ADD a int DEFAULT (id + 4)")
	d.mirrored(p, "events")

	d.Run("TRUNCATE events", "INSERT INTO events VALUES (2, 6)", "ALTER TABLE events ADD b int DEFAULT (id + 6)", "INSERT INTO events VALUES (3, 8, 9)")
	d.holds(p, "events", `{"id":1,"a":5,"b":null} {"id":2,"a":6,"b":null} {"id":3,"a":8,"b":9}`)
	require.Contains(t, p.Log(), "is not loaded again")

	d.Run("ALTER TABLE events ADD c int DEFAULT 0")
	d.holds(p, "events", `{"id":1,"a":5,"b":null,"c":0} {"id":2,"a":6,"b":null,"c":0} {"id":3,"a":8,"b":9,"c":0}`)
}

func TestTableWithNoKey(t *testing.T) {
	onBoth(t, func(t *testing.T, d *database) {
		d.Run("CREATE TABLE notes (n int)", "INSERT INTO notes VALUES (1), (1)", "CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		d.parks(d.start(settings{output: "on_no_key: fail"}), d.Name+".notes", "identifier_fields")

		p := d.start(settings{output: "on_no_key: skip"})
		d.mirrored(p, "t")
		p.Stop()
		_, err := rig.TryScan(t, p.Config, d.Name+".notes")
		require.ErrorContains(t, err, "there is no table")

		p = d.start(settings{})
		d.mirrored(p, "notes")
		d.Run("INSERT INTO notes VALUES (1), (2)")
		d.mirrored(p, "notes")
		require.Contains(t, p.Log(), "has no key")
		p.Stop()

		// A table that the configuration names is checked as the output connects.
		p = d.start(settings{output: fmt.Sprintf(`routes: [{match: '.*\.notes', namespace: %s, table: notes}]`, d.Name)})
		d.Run("TRUNCATE TABLE notes", "INSERT INTO notes VALUES (3)")
		d.mirrored(p, "notes")
	})
}
