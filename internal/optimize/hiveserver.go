package optimize

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/beltran/gohive"
)

// server is a parsed SparkServer.URL.
type server struct {
	host     string
	port     int
	auth     string
	settings *gohive.ConnectConfiguration
}

func parseServer(address string) (server, error) {
	// The text is never quoted, as it may hold a password.
	malformed := errors.New("optimize.spark.url must look like hive2://user:password@host:10000, with any of the parameters " +
		"tls=true, auth=nosasl and http_path=cliservice")
	u, err := url.Parse(strings.TrimPrefix(address, "jdbc:"))
	if err != nil || u.Scheme != "hive2" || u.Hostname() == "" || strings.Contains(u.Path, ";") {
		return server{}, malformed
	}
	s := server{host: u.Hostname(), auth: "NONE", settings: gohive.NewConnectConfiguration()}
	s.port, err = strconv.Atoi(cmp.Or(u.Port(), "10000"))
	if err != nil {
		return server{}, malformed
	}
	s.settings.Username = cmp.Or(u.User.Username(), "dlc-connect")
	s.settings.Password, _ = u.User.Password()
	parameters, err := url.ParseQuery(u.RawQuery)
	for name := range parameters {
		switch value := parameters.Get(name); {
		case name == "tls" && value == "true":
			s.settings.TLSConfig = &tls.Config{ServerName: s.host}
		case name == "auth" && strings.EqualFold(value, "nosasl") && !parameters.Has("http_path"):
			s.auth = "NOSASL"
		case name == "http_path":
			s.settings.TransportMode, s.settings.HTTPPath = "http", strings.TrimPrefix(value, "/")
		default:
			err = malformed
		}
	}
	if err != nil {
		return server{}, malformed
	}
	return s, nil
}

// statement runs SQL. If that calls a procedure, it returns the row of results.
type statement func(sql string) (map[string]any, error)

// session opens a session for use, within the server's timeout. A statement is cancelled when ctx ends.
func (s SparkServer) session(ctx context.Context, use func(statement) error) error {
	const (
		answer = time.Minute
		// The client heeds no context while it waits for an answer, so the connection is closed under it.
		timeToCancel = 2 * time.Second
	)
	to, err := parseServer(s.URL)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	to.settings.ConnectTimeout, to.settings.SocketTimeout, to.settings.HttpTimeout = answer, answer, answer
	to.settings.DialContext = func(_ context.Context, network, _ string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: answer}).DialContext(ctx, network, net.JoinHostPort(to.host, strconv.Itoa(to.port)))
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { time.AfterFunc(timeToCancel, func() { _ = conn.Close() }) })
		if to.settings.TLSConfig != nil && to.settings.TransportMode != "http" {
			conn = tls.Client(conn, to.settings.TLSConfig)
		}
		return conn, nil
	}
	err = safely(func() error {
		conn, err := gohive.Connect(to.host, to.port, to.auth, to.settings)
		if err != nil {
			return fmt.Errorf("connect: %w", err)
		}
		defer conn.Close()
		return use(func(sql string) (row map[string]any, err error) {
			cursor := conn.Cursor()
			defer cursor.Close()
			cursor.Exec(ctx, sql)
			if cursor.Err == nil && strings.HasPrefix(sql, "CALL") && cursor.HasMore(ctx) && cursor.Err == nil {
				row = cursor.RowMap(ctx)
			}
			return row, cursor.Err
		})
	})
	if err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no result within optimize.spark.timeout of %s", s.Timeout)
	}
	if failure, ok := errors.AsType[gohive.HiveError](err); ok {
		err = errors.New(failure.Message)
	}
	return fmt.Errorf("Spark at %s:%d: %s", to.host, to.port, explain(err.Error())) //nolint:staticcheck // It starts with a name.
}

// explain cuts a Java stack trace down to its first line and its root cause, and adds the remedy if one is known.
func explain(trace string) string {
	const causedBy = "\nCaused by: "
	text, _, _ := strings.Cut(trace, "\n")
	if at := strings.LastIndex(trace, causedBy); at >= 0 {
		if cause, _, _ := strings.Cut(trace[at+len(causedBy):], "\n"); !strings.Contains(text, cause) {
			text += ", caused by " + cause
		}
	}
	// Iceberg's JDBC catalog never closes the query with which it looks for its tables, which pins SQLite's read snapshot.
	if strings.Contains(text, "SQLITE_BUSY") {
		text += "; to share the local catalog with a running pipeline, Spark needs Iceberg 1.6 or later and jdbc.init-catalog-tables=false"
	}
	return text
}
