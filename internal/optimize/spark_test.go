package optimize

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSparksErrorKeepsItsRootCause(t *testing.T) {
	require.Equal(t, "no such table", explain("no such table"))
	require.Equal(t, "Error running query: java.io.IOException: full",
		explain("Error running query: java.io.IOException: full\n\tat a.B.c(B.java:1)\nCaused by: java.io.IOException: full\n\tat d.E.f(E.java:2)"))
	require.Regexp(t, `^Error running query: Unknown failure, caused by org.sqlite.SQLiteException: \[SQLITE_BUSY_SNAPSHOT\] locked; .*init-catalog-tables=false$`,
		explain("Error running query: Unknown failure\n\tat a.B.c(B.java:1)\nCaused by: Unknown failure\n\tat d.E.f(E.java:2)\n"+
			"Caused by: org.sqlite.SQLiteException: [SQLITE_BUSY_SNAPSHOT] locked\n\t... 16 more\n"))
}
