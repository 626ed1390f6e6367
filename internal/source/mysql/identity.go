package mysql

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
)

// instance tells MariaDB servers apart. They have no UUID, and many have the server_id 1. It is zero for MySQL,
// and in the states of releases that did not record it.
type instance struct {
	Host string `json:"host"`
	Data string `json:"data"`
	Port string `json:"port"`
	// UID is a hash of the port and the network card, which older servers lack.
	UID string `json:"uid,omitempty"`
}

func readInstance(conn *server.Conn, info *server.Info) (instance, error) {
	if !info.MariaDB {
		return instance{}, nil
	}
	v, err := conn.Pairs("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('hostname', 'datadir', 'port', 'server_uid')")
	if err != nil {
		return instance{}, fmt.Errorf("read the server's identity: %w", err)
	}
	return instance{Host: v["hostname"], Data: v["datadir"], Port: v["port"], UID: v["server_uid"]}, nil
}

func (i instance) same(other instance) bool {
	return i.Host == other.Host && i.Data == other.Data && (i.UID == other.UID || i.Port != other.Port)
}

// Recognize implements source.Recognizer.
func (s *Source) Recognize(ctx context.Context, saved []source.Saved) ([]source.Match, error) {
	r, conn, err := s.reach(ctx)
	if err != nil {
		return nil, refuseDenied(err)
	}
	defer conn.Close()
	here := recognizer{r, conn}
	matches := make([]source.Match, len(saved))
	for i, position := range saved {
		then, err := parseState(position.State)
		switch {
		case err != nil:
			continue
		case r.info.MariaDB:
			matches[i], err = here.matchMariaDB(then)
		default:
			matches[i], err = here.matchMySQL(ctx, then)
		}
		if err != nil {
			return nil, refuseDenied(fmt.Errorf("compare the server with that of %s: %w", position.Address, err))
		}
		switch {
		case databaseOf(position.Address) == s.address.Database():
		case matches[i] == source.Same:
			matches[i] = source.Sibling
		default:
			matches[i] = source.Unrelated
		}
	}
	return matches, nil
}

// recognizer tells whether a saved state was read from the server that conn is connected to.
type recognizer struct {
	*remote
	conn *server.Conn
}

// databaseOf returns the DSN's database from an address such as mysql:host:3306/shop or mysql:/run/mysql.sock/shop.
func databaseOf(address string) string {
	if !strings.Contains(address, "/") || strings.HasSuffix(address, ".sock") {
		return ""
	}
	return path.Base(address)
}

func (r recognizer) matchMySQL(ctx context.Context, then state) (source.Match, error) {
	if then.Server == r.info.ID {
		return source.Same, nil
	}
	if !r.info.GTID() || r.info.Variables["log_bin"] != "ON" {
		return source.Unrelated, nil
	}
	now, err := r.log.Now(ctx, r.conn)
	if err != nil || then.Position.GTIDs.Empty() || !then.Position.GTIDs.SameKind(now.GTIDs) {
		return source.Unrelated, err
	}
	if reached, err := now.Reached(then.Position); reached || err != nil {
		return source.Same, err
	}
	// A replica that is behind looks like a server that was split off.
	return r.doubtIfListed("gtid_executed", then.Server+":")
}

func (r recognizer) matchMariaDB(then state) (source.Match, error) {
	if then.Server != r.info.ID {
		// This may be a replica of that server, or of another with its server_id.
		return r.doubtIfListed("gtid_binlog_state", "-"+then.Server+"-")
	}
	if then.Instance.same(r.instance) {
		return source.Same, nil
	}
	if then.Instance.Host == r.instance.Host && then.Instance.Data != r.instance.Data {
		return source.Unrelated, nil
	}
	switch fits, err := r.fitsBinlog(then); {
	case !fits:
		return source.Unrelated, err
	case then.Instance == instance{}:
		return source.Same, nil
	}
	// The server has moved, or is a shard that has run the same statements.
	return source.Doubtful, nil
}

// doubtIfListed looks for a server among those whose transactions a variable lists.
func (r recognizer) doubtIfListed(variable, origin string) (source.Match, error) {
	rows, err := r.conn.Query("SELECT @@GLOBAL." + variable)
	if err != nil || !strings.Contains(rows[0][0], origin) {
		return source.Unrelated, err
	}
	return source.Doubtful, nil
}

// fitsBinlog reports whether a MariaDB server has the saved GTIDs at the saved offset.
func (r recognizer) fitsBinlog(then state) (bool, error) {
	offset := then.Position.Offset
	rows, err := r.conn.Query(fmt.Sprintf("SELECT COALESCE(BINLOG_GTID_POS(X'%x', %d), 'none')", offset.File, offset.Pos))
	if err != nil {
		return false, fmt.Errorf("look up %s in the binlog: %w", offset, err)
	}
	sorted := func(set string) []string { return slices.Sorted(strings.SplitSeq(set, ",")) }
	return slices.Equal(sorted(rows[0][0]), sorted(then.Position.GTIDs.String())), nil
}

// otherInstance returns a gap if the state is of another MariaDB server with this one's server_id. Both number their
// transactions alike, so this one would go on from the saved GTID without complaint.
func (r recognizer) otherInstance(then state) (gap, err error) {
	if then.Server != r.info.ID || then.Instance == (instance{}) || then.Instance.same(r.instance) {
		return nil, nil
	}
	if fits, err := r.fitsBinlog(then); fits || err != nil {
		return nil, err
	}
	return fmt.Errorf("the saved position is that of the server in %s on %s, and this is another with the same server_id",
		then.Instance.Data, then.Instance.Host), nil
}
