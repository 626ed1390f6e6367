// Package server connects to MySQL and MariaDB, and asks them about their settings, tables and replication.
//
// Start at Address.Connect. A Conn reads results packet by packet, so that a row costs no allocation.
package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"
)

// Address says where a server is and how to log in.
type Address struct{ config *driver.Config }

// Parse reads a DSN of the form user:password@tcp(host:port)/. tlsConfig, if not nil, overrides its tls option.
func Parse(dsn string, tlsConfig *tls.Config) (Address, error) {
	config, err := driver.ParseDSN(dsn)
	if err != nil || config.Net != "tcp" && config.Net != "tcp6" && config.Net != "unix" {
		// The driver's error may quote the password.
		return Address{}, errors.New("expected user:password@tcp(host:3306)/, optionally followed by ?tls=true")
	}
	if config.AllowFallbackToPlaintext {
		return Address{}, errors.New("tls=preferred is not supported; use true, skip-verify or false")
	}
	if tlsConfig != nil {
		config.TLS = tlsConfig.Clone()
		if config.TLS.ServerName == "" {
			config.TLS.ServerName, _, _ = net.SplitHostPort(config.Addr)
		}
	}
	return Address{config}, nil
}

// String returns host:port.
func (a Address) String() string { return a.config.Addr }

// Database returns the database that the DSN names, if any.
func (a Address) Database() string { return a.config.DBName }

// Conn is a session in UTC with no sql_mode. It is not safe for concurrent use.
type Conn struct {
	client *client.Conn
	socket *socket
	unbind func() bool
	// in buffers what the server sends once the session is open, and long holds a packet that does not fit in it.
	in   *bufio.Reader
	long []byte
}

// The timeouts bound how long a reader that its output has stalled can hold a table's metadata lock.
const sessionSettings = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', sql_quote_show_create = 1, " +
	"sql_select_limit = 18446744073709551615, sql_big_selects = 1, autocommit = 1, net_write_timeout = 600, wait_timeout = 600" +
	" /*!50708 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */"

const connectTimeout = 30 * time.Second

// Connect opens a session, which is cut when ctx ends.
func (a Address) Connect(ctx context.Context) (*Conn, error) {
	raw, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, a.config.Net, a.config.Addr)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", a, err)
	}
	c := &Conn{socket: &socket{Conn: raw, timeout: connectTimeout}}
	c.unbind = context.AfterFunc(ctx, func() { _ = raw.Close() })
	dial := func(context.Context, string, string) (net.Conn, error) { return c.socket, nil }
	c.client, err = client.ConnectWithDialer(ctx, a.config.Net, a.config.Addr, a.config.User, a.config.Passwd, "", dial,
		func(c *client.Conn) error {
			c.SetTLSConfig(a.config.TLS)
			c.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES) // Queries are framed here.
			c.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF)
			return nil
		})
	if err == nil {
		c.in = bufio.NewReaderSize(c.client.Conn.Conn, readBuffer)
		err = c.Exec(sessionSettings, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
	}
	if err != nil {
		c.unbind()
		_ = raw.Close()
		return nil, fmt.Errorf("connect to %s: %w", a, err)
	}
	c.SetReadTimeout(0)
	return c, nil
}

// Close ends the session.
func (c *Conn) Close() {
	c.unbind()
	_ = c.client.Quit()
	_ = c.socket.Close()
}

// CutOn cuts the connection when ctx ends, which makes the server end its transaction. The function that it
// returns undoes that, and reports false if it came too late.
func (c *Conn) CutOn(ctx context.Context) (keep func() bool) {
	return context.AfterFunc(ctx, func() { _ = c.socket.Close() })
}

// SetReadTimeout makes a read fail once the server has been silent that long. Zero waits for ever.
func (c *Conn) SetReadTimeout(timeout time.Duration) {
	c.socket.timeout = timeout
	_ = c.socket.SetReadDeadline(time.Time{})
}

// A server writes a long reply 16 KiB at a time. To wake for each write costs more than to decode it, so once a reply
// has passed longReply, a read that found less than shortRead is followed by a pause in which more gathers.
const (
	longReply = 1 << 20
	shortRead = 64 << 10
	readPause = time.Millisecond
)

// socket paces the reads of the network, and renews its deadline for each, which is far rarer than each packet.
type socket struct {
	net.Conn
	timeout time.Duration
	// received counts the bytes of the present reply, and starved says that the last read found few.
	received int64
	starved  bool
}

func (s *socket) Read(p []byte) (int, error) {
	if s.starved && s.received > longReply {
		time.Sleep(readPause)
	}
	if s.timeout > 0 {
		_ = s.SetReadDeadline(time.Now().Add(s.timeout))
	}
	n, err := s.Conn.Read(p)
	s.received += int64(n)
	s.starved = n < min(len(p), shortRead)
	return n, err
}

// Code returns the number of the server's error that err wraps, or 0.
func Code(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MyError](err); ok {
		return e.Code
	}
	return 0
}

// Denied reports whether err says that the account lacks a privilege.
func Denied(err error) bool {
	return TableDenied(err) || Code(err) == mysql.ER_ACCESS_DENIED_ERROR || Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR
}

// TableDenied reports whether err says that the account may not read a database, a table or a column.
func TableDenied(err error) bool {
	code := Code(err)
	return code == mysql.ER_DBACCESS_DENIED_ERROR || code == mysql.ER_TABLEACCESS_DENIED_ERROR || code == mysql.ER_COLUMNACCESS_DENIED_ERROR
}

// Missing reports whether err says that a database, a table or a column does not exist.
func Missing(err error) bool {
	code := Code(err)
	return code == mysql.ER_BAD_DB_ERROR || code == mysql.ER_NO_SUCH_TABLE || code == mysql.ER_BAD_FIELD_ERROR
}

// Locked reports whether err says that a table's lock was not granted in time.
func Locked(err error) bool { return Code(err) == mysql.ER_LOCK_WAIT_TIMEOUT }

// Redefined reports whether err says that a table was rebuilt after the session's snapshot began.
func Redefined(err error) bool { return Code(err) == mysql.ER_TABLE_DEF_CHANGED }
