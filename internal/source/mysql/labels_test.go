package mysql

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLabelsLoseTheCharactersThatTheirCharacterSetLacks(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.sync()
		for charset, want := range map[string]string{
			"utf8mb3": "é中한?", "ascii": "????", "latin1": "é???", "gbk": "é中??", "utf8mb4": "é中한😀",
		} {
			m.exec("CREATE TABLE "+charset+" (id INT PRIMARY KEY, e ENUM('a','é中한😀'), s SET('a','é中한😀')) CHARSET "+charset,
				"INSERT INTO "+charset+" VALUES (1, 2, 3)")
			m.sync()
			m.requireRows(charset, fmt.Sprintf(`{"id":1,"e":"%s","s":"a,%[1]s"}`, want))
			m.requireEqual(charset)
		}
		require.Empty(t, m.Loads())

		m.exec("ALTER TABLE utf8mb3 CONVERT TO CHARSET utf8mb4", "INSERT INTO utf8mb3 VALUES (2, 2, 3)")
		m.exec("SET character_set_connection = latin1", "CREATE TABLE recoded (id INT PRIMARY KEY, e ENUM('é中')) CHARSET utf8mb4",
			"SET NAMES utf8mb4", "INSERT INTO recoded VALUES (1, 1)")
		m.sync()
		m.requireEqual("utf8mb3")
		m.requireEqual("recoded")
	})
}

func TestNoConstantHasCharactersThatItsColumnLacks(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		m.sync()
		lenient := m.server.Session(t)
		_, err := lenient.Exec("SET sql_mode = ''")
		require.NoError(t, err)
		added := 0
		for _, charset := range []string{"utf8mb3", "latin1"} {
			for _, definition := range []string{
				"ENUM('中😀') CHARSET %s NOT NULL", "ENUM('中😀') CHARSET %s DEFAULT '中😀'", "SET('中😀') CHARSET %s DEFAULT '中😀'",
				"CHAR(9) CHARSET %s DEFAULT '中😀'", "VARCHAR(9) CHARSET %s DEFAULT '中😀'", "TEXT CHARSET %s DEFAULT '中😀'",
			} {
				name := fmt.Sprint("c", added)
				alter := fmt.Sprintf("ALTER TABLE %s.t ADD %s "+definition, m.db, name, charset)
				if _, err := lenient.Exec(alter); err != nil {
					require.ErrorContains(t, err, name) // The server refuses the default.
					continue
				}
				added++
				m.sync()
				if constant, given := m.SchemaChanges()[len(m.SchemaChanges())-1].Constants[name]; given {
					assert.Contains(t, m.scan("t")[0], fmt.Sprintf("%q:%s", name, constant), alter)
				}
			}
		}
		require.NotZero(t, added)
	})
}
