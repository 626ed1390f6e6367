package mysql

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func TestOldRowsAreDecodedWithTheDefinitionOfTheirTime(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec("CREATE TABLE t (id INT PRIMARY KEY, a TINYINT UNSIGNED, e ENUM('x','y'), s VARCHAR(9) CHARSET latin1)")
		m.pass()
		m.exec("INSERT INTO t VALUES (1, 200, 'x', 'é')",
			"ALTER TABLE t MODIFY e ENUM('y','x') FIRST, CHANGE a b INT, MODIFY s VARCHAR(9) CHARSET gbk, ADD c DATE AFTER id",
			"INSERT INTO t VALUES ('x', 2, '2024-02-29', -1, '中')", "ALTER TABLE t DROP b", "INSERT INTO t VALUES ('y', 3, NULL, '')", "DROP TABLE t")
		m.sync()
		m.requireRows("t", `{"id":1,"a":200,"e":"x","s":"é"}`, `{"id":2,"b":-1,"c":"2024-02-29","e":"x","s":"中"}`, `{"id":3,"e":"y","s":""}`)
		changes := m.SchemaChanges()
		require.Len(t, changes, 3)
		require.Equal(t, map[string]string{"a": "b"}, changes[0].Renamed)
		require.Nil(t, changes[2].New)
	})
}

// statements each leave a table t. Not every flavor accepts each.
var statements = []string{
	"CREATE TABLE t (id SERIAL, a INTEGER(11) SIGNED NOT NULL DEFAULT -1 COMMENT 'key, ) primary', b NATIONAL CHAR VARYING(5), " +
		"c DEC, d FLOAT(30), e LONG VARBINARY, f CHAR(3) BINARY, g CHAR(3) BYTE, h TEXT(100), `i``x` REAL, CONSTRAINT pk PRIMARY KEY USING BTREE (ID)) " +
		"ENGINE InnoDB DEFAULT COLLATE = latin1_bin COMMENT = 'charset gbk' /*!50100 PARTITION BY HASH (id) PARTITIONS 2 */",
	"ALTER TABLE t REMOVE PARTITIONING",
	"/* tool */ alter table t add (j varchar(3) default 'a''b', k set('a b','c\\\\d')), add index (a), algorithm = copy -- done",
	"ALTER TABLE t DEFAULT CHARSET gbk, ADD l TINYTEXT FIRST",
	"ALTER TABLE t CHANGE a b INT, CHANGE b a VARCHAR(5) AFTER c",
	"ALTER TABLE t RENAME COLUMN c TO `名 字`, ALTER COLUMN b SET DEFAULT 3",
	"ALTER TABLE t ADD m INT AS (b + 1) STORED, ADD n TIMESTAMP(3) NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3)",
	"ALTER TABLE t ADD o INT INVISIBLE, ADD CONSTRAINT positive CHECK (b > 0)",
	"ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
	"ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, j(2))",
	"ALTER TABLE t DROP COLUMN IF EXISTS nothing, ADD COLUMN IF NOT EXISTS b TEXT, ADD IF NOT EXISTS p UUID",
	"SET sql_mode = 'ANSI'; ALTER TABLE \"t\" ADD \"q\" REAL",
	"SET NAMES gbk; ALTER TABLE t ADD `\xca\xfd` ENUM('\xbe\xdd')",
	"ALTER TABLE t DROP h, ADD h BLOB(70000), DROP INDEX a",
	"ALTER TABLE t /*!99999 ADD never INT, */ /*!50700 ADD r POINT, */ ADD s JSON",
	"DROP INDEX `PRIMARY` ON t",
	"ALTER TABLE t ADD u VARCHAR(4) COLLATE utf8_general_ci UNIQUE KEY, ADD `first` YEAR(4), ADD `after` BIT",
	"CREATE TABLE copy LIKE t; DROP TABLE t; ALTER TABLE copy ADD v BOOL, RENAME TO t",
	"DROP TABLE t; ALTER DATABASE CHARACTER SET latin2; CREATE TABLE t (a CHAR KEY, period INT, b DOUBLE PRECISION(9,2) UNSIGNED)",
	"CREATE OR REPLACE TABLE t (a INT, b TEXT, UNIQUE (b))",
	"DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id, 'x' s, 1.5 d",
	"DROP TABLE t; CREATE TABLE t (n INT UNIQUE, s VARCHAR(9) NOT NULL, a INT NOT NULL, b INT NOT NULL, c INT NOT NULL, " +
		"UNIQUE (s(3)), KEY (a), UNIQUE (A, b), CONSTRAINT named UNIQUE USING BTREE (c DESC))",
	"ALTER TABLE t MODIFY n INT NOT NULL, CHANGE b bb INT NOT NULL",
	"DROP INDEX a_2 ON t",
	"ALTER TABLE t RENAME INDEX named TO other",
	"ALTER TABLE t DROP KEY other",
	"ALTER TABLE t MODIFY n INT",
	"CREATE UNIQUE INDEX made USING BTREE ON t (bb, a)",
	"ALTER TABLE t ADD PRIMARY KEY (c)",
	"ALTER TABLE t DROP PRIMARY KEY",
	"DROP TABLE t; SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (a INT)",
}

func TestDefinitionsFollowedThroughTheBinlogEqualTheServers(t *testing.T) {
	accepted, flavors := map[string]bool{}, 0
	each(t, func(t *testing.T, m *mirror) {
		flavors++
		m.config.Snapshot = false // So that nothing can be mended by a load.
		m.sync()
		r, conn, err := m.source().reach(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		for _, statement := range statements {
			session := m.server.Session(t)
			if _, err := session.Exec("USE " + m.db + "; " + statement); err != nil {
				t.Logf("%s: %v", statement, err)
				continue
			}
			accepted[statement] = true
			m.sync()
			saved, err := m.State()
			require.NoError(t, err)
			state, err := parseState(saved)
			require.NoError(t, err)
			want, err := conn.Pin(r.info, sqlddl.Name{Database: m.db, Table: "t"})
			require.NoError(t, err)
			got := state.Schema.Tables[0].Definition
			require.True(t, got.Same(want.Table), "%s\n got %+v\nwant %+v", statement, got, want.Table)
		}
	})
	for _, statement := range statements {
		require.True(t, accepted[statement] || flavors < 3, "no server accepts %s", statement)
	}
}

func TestDDLThatChangesRowsWithoutLoggingThemReloadsTheTable(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec("CREATE TABLE t (id INT PRIMARY KEY, d DECIMAL(5,2), s VARCHAR(9)) PARTITION BY RANGE (id) "+
			"(PARTITION low VALUES LESS THAN (2), PARTITION high VALUES LESS THAN MAXVALUE)", "INSERT INTO t VALUES (1, 1.25, 'a '), (2, 2.25, 'b ')")
		m.sync()
		for _, c := range []struct {
			sql   string
			loads int
		}{
			{"ALTER TABLE t ADD n INT, ADD INDEX (s), MODIFY s VARCHAR(20)", 0},
			{"OPTIMIZE TABLE t", 0},
			{"ALTER TABLE t ADD f INT DEFAULT 7", 1},
			{"ALTER TABLE t DROP f, ADD f INT", 1},
			{"ALTER TABLE t MODIFY d DECIMAL(5,1)", 1},
			{"ALTER TABLE t MODIFY s CHAR(20)", 1},
			{"ALTER TABLE t TRUNCATE PARTITION low", 1},
			{"TRUNCATE t; INSERT INTO t (id) VALUES (9)", 0},
			{"CREATE TABLE unread (id INT PRIMARY KEY, z INT); INSERT INTO unread VALUES (3, 4); RENAME TABLE t TO unread2, unread TO t", 1},
			{"SET sql_log_bin = 0; ALTER TABLE t ADD hidden INT DEFAULT 5; SET sql_log_bin = 1; INSERT INTO t (id) VALUES (4)", 1},
		} {
			before := len(m.Loads())
			m.exec(c.sql)
			m.sync()
			m.requireEqual("t")
			require.Equal(t, c.loads, len(m.Loads())-before, c.sql)
		}
	})
}

func TestTablesAreFollowedThroughCreatesRenamesAndSwaps(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.sync()
		m.exec("CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE `b.表` (k CHAR(1) PRIMARY KEY)", "INSERT INTO a VALUES (1)",
			"INSERT INTO `b.表` VALUES ('x')", "RENAME TABLE a TO tmp, `b.表` TO a, tmp TO `b.表`", "INSERT INTO a VALUES ('y')")
		m.sync()
		m.requireRows("a", `{"k":"x"}`, `{"k":"y"}`)
		m.requireRows("b.表", `{"id":1}`)

		m.exec("RENAME TABLE a TO c", "DELETE FROM c WHERE k = 'x'")
		m.sync()
		m.requireRows("c", `{"k":"y"}`)
		require.True(t, slices.ContainsFunc(m.SchemaChanges(), change.SchemaChange.Moved))

		before := len(m.SchemaChanges())
		m.exec("DROP DATABASE " + m.db)
		m.sync()
		require.Len(t, m.SchemaChanges(), before+2)
	})
}

// The statements are those that the tools send.
func TestAnOnlineSchemaChangeIsFollowedWithNoLoad(t *testing.T) {
	for tool, steps := range map[string][]string{
		"gh-ost": {
			"create /* gh-ost */ table `%[1]s`.`_t_ghc` (id bigint auto_increment primary key, hint varchar(64) charset ascii not null)",
			"create /* gh-ost */ table `%[1]s`.`_t_gho` like `%[1]s`.`t`",
			"alter /* gh-ost */ table `%[1]s`.`_t_gho` change v name varchar(200), add n int",
			"insert /* gh-ost */ into `%[1]s`.`_t_ghc` (hint) values ('state')",
			"insert /* gh-ost */ ignore into `%[1]s`.`_t_gho` (id, name) select id, v from t",
			"create /* gh-ost */ table `%[1]s`.`_t_del` (id int auto_increment primary key) comment='ghost-cut-over-sentry'",
			"drop /* gh-ost */ table if exists `%[1]s`.`_t_del`",
			"rename /* gh-ost */ table `%[1]s`.`t` to `%[1]s`.`_t_del`, `%[1]s`.`_t_gho` to `%[1]s`.`t`",
			"drop /* gh-ost */ table if exists `%[1]s`.`_t_ghc`",
		},
		"pt-online-schema-change": {
			"CREATE TABLE `%[1]s`.`_t_new` (`id` int NOT NULL, `v` varchar(200) DEFAULT NULL, PRIMARY KEY (`id`)) DEFAULT CHARSET=utf8mb4",
			"ALTER TABLE `%[1]s`.`_t_new` change v name varchar(200), add n int",
			"CREATE TRIGGER `pt_osc_%[1]s_t_ins` AFTER INSERT ON `%[1]s`.`t` FOR EACH ROW REPLACE INTO `%[1]s`.`_t_new` (id, name) VALUES (NEW.id, NEW.v)",
			"INSERT LOW_PRIORITY IGNORE INTO `%[1]s`.`_t_new` (id, name) SELECT id, v FROM t",
			"RENAME TABLE `%[1]s`.`t` TO `%[1]s`.`_t_old`, `%[1]s`.`_t_new` TO `%[1]s`.`t`",
			"DROP TABLE IF EXISTS `%[1]s`.`_t_old`",
		},
	} {
		t.Run(tool, func(t *testing.T) {
			m := newMirror(t, mysqltest.Shared(t, mysqltest.MySQL), createT, "INSERT INTO t VALUES (1, 'a')")
			m.pass()
			for _, step := range steps {
				m.exec(fmt.Sprintf(step, m.db))
				m.pass()
			}
			m.exec("INSERT INTO t VALUES (2, 'b', 3)")
			m.sync()
			m.requireRows("t", `{"id":1,"v":"a"}`, `{"id":2,"name":"b","n":3}`)
			require.Len(t, m.Changes(), 2)
			require.Len(t, m.SchemaChanges(), 1)
			require.Equal(t, map[string]string{"v": "name"}, m.SchemaChanges()[0].Renamed)
		})
	}
}

func TestAnOnlineCopyThatMayLoseValuesReloadsTheTable(t *testing.T) {
	for _, clause := range []string{"ADD UNIQUE (v)", "MODIFY v VARCHAR(1)"} {
		m := newMirror(t, mysqltest.Shared(t, mysqltest.MySQL), createT, "INSERT INTO t VALUES (1, 'ab'), (2, 'ab')")
		m.sync()
		m.exec("CREATE TABLE _t_gho LIKE t", "ALTER TABLE _t_gho "+clause, "INSERT IGNORE INTO _t_gho SELECT * FROM t",
			"RENAME TABLE t TO _t_del, _t_gho TO t")
		m.pass()
		m.requireEqual("t")
	}
}

func TestColumnsThatAServerComputesOrHidesAreReadWithNoLoad(t *testing.T) {
	each(t, func(_ *testing.T, m *mirror) {
		hidden := map[mysqltest.Flavor]string{
			mysqltest.MySQL:   "ADD INDEX ((LOWER(c))), ADD INDEX ((CAST(j -> '$' AS UNSIGNED ARRAY))), ADD i INT INVISIBLE",
			mysqltest.MySQL57: "ADD FULLTEXT (c)",
			mysqltest.MariaDB: "ADD UNIQUE (j), ADD i INT INVISIBLE",
		}[m.server.Flavor]
		requireLogMatchesLoad(m, "CREATE TABLE t (id INT PRIMARY KEY, c CHAR(5), j JSON, v INT AS (id * 2) VIRTUAL, s INT AS (id * 3) STORED)",
			"ALTER TABLE t "+hidden, "ALTER TABLE t ADD z VARCHAR(3)", "SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH'",
			"INSERT INTO t (id, c, j, z) VALUES (1, 'a', '[1]', 'z'), (2, 'b', '[2]', 'z')", "UPDATE t SET c = 'c' WHERE id = 1", "UPDATE t SET id = 3 WHERE id = 2")
	})
}

func TestAColumnThatIsLoggedButNotShownStopsReading(t *testing.T) {
	m := newMirror(t, mysqltest.Shared(t, mysqltest.MySQL), "SET sql_generate_invisible_primary_key = ON", "CREATE TABLE t (v INT)",
		"SET GLOBAL show_gipk_in_create_table_and_information_schema = OFF")
	defer m.exec("SET GLOBAL show_gipk_in_create_table_and_information_schema = ON")
	m.sync()
	m.exec("INSERT INTO t VALUES (1)")
	m.requireStop("2 columns, not 1", "hides a column")
}

func TestNamesIgnoreCaseWhereTheServersDo(t *testing.T) {
	m := newMirror(t, mysqltest.Start(t, mysqltest.MariaDB, "--lower-case-table-names=1"))
	requireLogMatchesLoad(m, "CREATE TABLE T (id INT)", "ALTER TABLE "+strings.ToUpper(m.db)+".T ADD v INT", "INSERT INTO T VALUES (1, 2)")
}
