package optimize

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/beltran/gohive"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

var textEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func quoteText(text string) string { return "'" + textEscapes.Replace(text) + "'" }

// compactOnSpark has Spark rewrite files if any are due. It chooses them itself, by the same thresholds.
func compactOnSpark(ctx context.Context, p *pass) error {
	inv, err := p.inventory(ctx)
	if err != nil {
		return err
	}
	// The ingest adds an empty file to a commit of only deletes, which is no reason to rewrite anything.
	empty := func(f *dataFile) bool { return f.Rows == 0 }
	groups := slices.DeleteFunc(p.policy.groups(inv, anyFile), func(g group) bool {
		return !slices.ContainsFunc(g, func(f *dataFile) bool { return !empty(f) })
	})
	minFiles, minDeletes := p.policy.minFiles, p.policy.minFiles
	if p.policy.effort != Steady {
		minFiles = 2
	}
	if p.policy.effort == Full || slices.ContainsFunc(slices.DeleteFunc(slices.Concat(groups...), empty), p.policy.needsRewrite) {
		minDeletes = 1
	}
	if len(groups) == 0 && len(inv.equality)+len(inv.deletes) < minDeletes {
		return nil
	}
	if p.dryRun {
		for _, g := range groups {
			p.work.countRewrites([]*rewrite{newRewrite(g)})
		}
		p.work.countDeletes(inv.equality, nil)
		return nil
	}
	view, server := inv.view, p.config.Spark
	const retriesKey = "commit.retry.num-retries"
	err = p.setProperties(ctx, iceberg.Properties{
		commit.HoldKey: commit.Hold(view, time.Now().Add(server.Timeout)),
		// Iceberg's four tries are too few to get a commit in between those of a stream.
		retriesKey: view.Properties.Get(retriesKey, "20"), "commit.retry.max-wait-ms": view.Properties.Get("commit.retry.max-wait-ms", "2000"),
	})
	if err != nil {
		return err
	}
	strategy := "sort"
	if view.Metadata.SortOrder().IsUnsorted() {
		strategy = "binpack"
	}
	name := quoteName(server.Catalog)
	for part := range strings.SplitSeq(view.Name.Namespace, ".") {
		name += "." + quoteName(part)
	}
	name += "." + quoteName(view.Name.Table)
	call := func(procedure string) string {
		return fmt.Sprintf("CALL %s.system.%s(table => %s, ", quoteName(server.Catalog), procedure, quoteText(name))
	}
	// Spark would otherwise fill in ${variables}, even within quotes.
	statements := []string{"SET spark.sql.variable.substitute=false", "REFRESH TABLE " + name, call("rewrite_data_files") +
		fmt.Sprintf("strategy => '%s', options => map('target-file-size-bytes', '%d', 'min-file-size-bytes', '%d', "+
			"'min-input-files', '%d', 'delete-file-threshold', '%d'))", strategy, p.policy.target, p.policy.target/2, minFiles, minDeletes)}
	if len(inv.deletes) > 0 {
		statements = append(statements, call("rewrite_position_delete_files")+"options => map('rewrite-all', 'true'))")
	}
	err = server.session(ctx, func(run statement) error {
		for _, sql := range statements {
			row, err := run(sql)
			if err != nil {
				return err
			}
			p.work.countSpark(row)
		}
		return nil
	})
	if err == nil {
		err = dropSpentEquality(ctx, p)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return errors.Join(err, p.setProperties(ctx, iceberg.Properties{commit.HoldKey: ""}))
}

// countSpark counts the result of one of Iceberg's procedures.
func (w *Work) countSpark(row map[string]any) {
	for column, total := range map[string]*int64{
		"rewritten_data_files_count": &w.FilesRewritten, "rewritten_delete_files_count": &w.DeleteFilesRewritten,
		"added_data_files_count": &w.FilesWritten, "added_delete_files_count": &w.FilesWritten, "rewritten_bytes_count": &w.BytesRead,
	} {
		switch n := row[column].(type) {
		case int32:
			*total += int64(n)
		case int64:
			*total += n
		}
	}
}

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
