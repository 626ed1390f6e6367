// Package mysqltest starts MySQL and MariaDB servers on loopback. Their zone is +08:00, and their binlog
// settings are the defaults but for the row format.
package mysqltest

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the tests' own driver, which shares no decoding with the product
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// GTID holds the flags that turn GTIDs on in MySQL. MariaDB always has them.
var GTID = []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON"}

// Server is a running database server.
type Server struct {
	Flavor Flavor
	Port   int
	// DB connects as root, and takes several statements in one call.
	DB *sql.DB

	dir     string
	flags   []string
	process *rig.Process
}

var (
	counter atomic.Int32
	mu      sync.Mutex
	shared  = map[Flavor]*Server{}
)

// Start runs a server until the test ends. flags are added to its command line.
func Start(t testing.TB, flavor Flavor, flags ...string) *Server {
	t.Helper()
	s := start(t, flavor, flags)
	t.Cleanup(s.remove)
	return s
}

// Shared returns the test process's one server of a flavor. That of MySQL 8 has GTIDs, and that of 5.7
// has none. A package that uses it must call StopShared from its TestMain.
func Shared(t testing.TB, flavor Flavor) *Server {
	t.Helper()
	mu.Lock()
	defer mu.Unlock()
	if shared[flavor] == nil {
		var flags []string
		if flavor == MySQL {
			flags = GTID
		}
		shared[flavor] = start(t, flavor, flags)
	}
	return shared[flavor]
}

// Each runs test once with the shared server of each flavor.
func Each(t *testing.T, test func(t *testing.T, s *Server)) {
	t.Helper()
	for _, flavor := range []Flavor{MySQL, MySQL57, MariaDB} {
		t.Run(string(flavor), func(t *testing.T) { test(t, Shared(t, flavor)) })
	}
}

// StopShared ends the servers of Shared and removes their files.
func StopShared() {
	mu.Lock()
	defer mu.Unlock()
	for _, s := range shared {
		s.remove()
	}
	clear(shared)
}

func start(t testing.TB, flavor Flavor, flags []string) *Server {
	t.Helper()
	template := flavor.template(t)
	dir, err := os.MkdirTemp("", "mysqltest")
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(filepath.Join(dir, "data"), os.DirFS(template)))

	s := &Server{Flavor: flavor, Port: rig.FreePort(t), dir: dir}
	s.flags = append([]string{
		"--bind-address=127.0.0.1", fmt.Sprint("--port=", s.Port), fmt.Sprint("--server-id=", counter.Add(1)),
		"--socket=" + filepath.Join(dir, "socket"), "--tmpdir=" + dir, "--log-bin=binlog", "--binlog-format=ROW",
		"--default-time-zone=+08:00", "--character-set-server=utf8mb4", "--sync-binlog=0",
	}, flags...)
	s.DB, err = sql.Open("mysql", s.RootDSN()+"?multiStatements=true&interpolateParams=true")
	require.NoError(t, err)
	s.Resume(t)
	s.Exec(t, "SET sql_log_bin = 0; CREATE USER cdc@'127.0.0.1' IDENTIFIED BY 'cdc-secret';"+
		"GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO cdc@'127.0.0.1'; SET sql_log_bin = 1")
	return s
}

// DSN names an account with SELECT, REPLICATION CLIENT and REPLICATION SLAVE, and no right to lock.
func (s *Server) DSN() string { return fmt.Sprintf("cdc:cdc-secret@tcp(127.0.0.1:%d)/", s.Port) }

// RootDSN names an account with every privilege.
func (s *Server) RootDSN() string { return fmt.Sprintf("root@tcp(127.0.0.1:%d)/", s.Port) }

// Exec runs statements in order on one new connection, so session settings end with the call.
func (s *Server) Exec(t testing.TB, statements ...string) {
	t.Helper()
	session := s.Session(t)
	defer session.Close()
	for _, statement := range statements {
		_, err := session.Exec(statement)
		require.NoError(t, err, "%.300s", statement)
	}
}

// Session returns a root connection of its own, which is closed when the test ends.
func (s *Server) Session(t testing.TB) *sql.DB {
	t.Helper()
	db, err := sql.Open("mysql", s.RootDSN()+"?multiStatements=true&interpolateParams=true")
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Database creates a database that no other test uses and returns its name.
func (s *Server) Database(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("db", counter.Add(1))
	s.Exec(t, "CREATE DATABASE "+name)
	return name
}

// Stop shuts the server down cleanly and keeps its files for Resume.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	require.NoError(t, s.process.Terminate(rig.Patience))
}

// Restart stops the server and resumes it.
func (s *Server) Restart(t testing.TB, flags ...string) {
	t.Helper()
	s.Stop(t)
	s.Resume(t, flags...)
}

// Resume starts a stopped server on the same port. flags are added to its command line until it next stops.
func (s *Server) Resume(t testing.TB, flags ...string) {
	t.Helper()
	var err error
	s.process, err = rig.Spawn(s.Flavor.command(t, filepath.Join(s.dir, "data"), slices.Concat(s.flags, flags)...))
	require.NoError(t, err)
	s.process.WaitServing(t, fmt.Sprint(s.Flavor), func() bool { return s.DB.Ping() == nil })
}

func (s *Server) remove() {
	_ = s.DB.Close()
	s.process.Kill()
	_ = os.RemoveAll(s.dir)
}
