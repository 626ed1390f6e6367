package binlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Statement is a statement that the server logged as text. It is valid only during the call that it is passed to.
type Statement struct {
	// SQL is in the character set Charset.
	SQL     []byte
	Charset string
	Session sqlddl.Session
	// Databases, unless nil, lists all that the statement used, through views, triggers and functions too.
	// Only MySQL tells that.
	Databases []string
	// Accounted says that MySQL noted the databases that were used, though they may have been too many to list.
	// It does so for all DML but its own.
	Accounted bool
	// NotBefore is no later than the statement's start. It is zero if that is not known.
	NotBefore time.Time
	// At is where the statement's transaction begins.
	At Offset
}

const (
	queryHeader = 13
	// queryDuration is where the header has the seconds that the statement took.
	queryDuration = 4
	// loadHeader is the further header of a LOAD DATA event.
	loadHeader = 13
)

// splitQuery returns the parts of a query event's body.
func splitQuery(code replication.EventType, body []byte) (status, database, sql []byte, err error) {
	databaseSize, statusSize := int(body[8]), int(binary.LittleEndian.Uint16(body[11:]))
	rest := body[queryHeader:]
	if code == replication.EXECUTE_LOAD_QUERY_EVENT {
		rest = rest[loadHeader:]
	}
	status, rest = rest[:statusSize], rest[statusSize:]
	database, sql = rest[:databaseSize], rest[databaseSize+1:]
	if code == replication.MARIADB_QUERY_COMPRESSED_EVENT {
		sql, err = mysql.DecompressMariadbData(sql)
		if err != nil {
			err = fmt.Errorf("decompress statement: %w", err)
		}
	}
	return status, database, sql, err
}

// Codes of a query event's status variables.
const (
	statusFlags              = 0
	statusSQLMode            = 1
	statusCharset            = 4
	statusTimeZone           = 5
	statusCatalog            = 6
	statusInvoker            = 11
	statusDatabases          = 12
	statusExplicitTimestamps = 16
)

// statusSizes gives the length of each status variable that has a fixed one.
var statusSizes = map[byte]int{
	statusFlags: 4, statusSQLMode: 8, 3: 4, statusCharset: 6, 7: 2, 8: 2, 9: 8, 10: 4, 13: 3, statusExplicitTimestamps: 1,
}

const (
	// mariaDBExplicitTimestamps is the flag for explicit_defaults_for_timestamp, since MariaDB 10.10.
	mariaDBExplicitTimestamps = 1 << 24
	// maxDatabases is the most that a statement's status lists. A greater count stands for any.
	maxDatabases = 16
)

func parseStatement(code replication.EventType, body []byte, info *server.Info) (*Statement, error) {
	status, database, sql, err := splitQuery(code, body)
	s := &Statement{SQL: sql, Session: info.Session(string(database))}
	for len(status) > 0 {
		status = s.readStatus(status[0], status[1:], info)
	}
	return s, err
}

// readStatus takes in one status variable, and returns those after it. Servers write the ones that matter here
// first, so an unknown one ends the list.
func (s *Statement) readStatus(code byte, value []byte, info *server.Info) (rest []byte) {
	le := binary.LittleEndian
	switch code {
	case statusFlags:
		s.Session.ImplicitTimestamps = info.MariaDB && le.Uint32(value)&mariaDBExplicitTimestamps == 0 &&
			info.Variables["explicit_defaults_for_timestamp"] == "OFF"
	case statusSQLMode:
		s.Session.Mode = le.Uint64(value)
	case statusCharset:
		s.Charset, s.Session.ServerCharset = info.Charsets[le.Uint16(value)], info.Charsets[le.Uint16(value[4:])]
		s.Session.Recoded = s.Charset != info.Charsets[le.Uint16(value[2:])] || slices.Contains([]string{"", "ascii", "binary"}, s.Charset)
	case statusExplicitTimestamps:
		s.Session.ImplicitTimestamps = value[0] == 0
	case statusTimeZone, statusCatalog:
		return value[1+int(value[0]):]
	case statusInvoker:
		host := value[1+int(value[0]):]
		return host[1+int(host[0]):]
	case statusDatabases:
		return s.readDatabases(int(value[0]), value[1:], info)
	}
	if size, known := statusSizes[code]; known {
		return value[size:]
	}
	return nil
}

func (s *Statement) readDatabases(count int, names []byte, info *server.Info) (rest []byte) {
	s.Accounted = true
	if count > maxDatabases {
		return names
	}
	for range count {
		var name []byte
		name, names, _ = bytes.Cut(names, []byte{0})
		s.Databases = append(s.Databases, info.Name(string(name), "").Database)
	}
	return names
}
