// Package binlog reads the committed transactions of a MySQL or MariaDB binlog.
//
// Start at Log.Follow and Handler. A dump receives events, a reader groups them into transactions, and a spool keeps
// each transaction until it is known to have committed. Row values stay in their stored form, for package value to encode.
package binlog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Offset is a place in one server's binlog files. The zero value is before all others.
type Offset struct {
	File string `json:"file"`
	Pos  uint64 `json:"pos"`
}

// Before reports whether o comes earlier than other. File numbers gain a digit after 999999.
func (o Offset) Before(other Offset) bool {
	return cmp.Or(cmp.Compare(len(o.File), len(other.File)), cmp.Compare(o.File, other.File), cmp.Compare(o.Pos, other.Pos)) < 0
}

// String returns file:position.
func (o Offset) String() string { return fmt.Sprintf("%s:%d", o.File, o.Pos) }

// Position is a place between two transactions. Copies are independent and cheap.
type Position struct {
	Offset Offset
	// GTIDs is the zero value unless the server gives every transaction a global id.
	GTIDs GTIDs
}

// GTIDs is the set of transactions that have been read: a base, and then one unbroken run from one
// origin. Adding the next id of the run, which is nearly every addition, allocates nothing.
type GTIDs struct {
	flavor, base string
	// origin is "uuid", "uuid:tag", or MariaDB's "domain-server".
	origin      string
	first, last uint64
}

func newGTIDs(mariaDB bool, set string) GTIDs {
	g := GTIDs{flavor: mysql.MySQLFlavor, base: strings.ReplaceAll(set, "\n", "")}
	if mariaDB {
		g.flavor = mysql.MariaDBFlavor
	}
	return g
}

// Used reports whether transactions are tracked by id.
func (g GTIDs) Used() bool { return g.flavor != "" }

// SameKind reports whether both sets are MySQL's, or both MariaDB's.
func (g GTIDs) SameKind(other GTIDs) bool { return g.flavor == other.flavor }

// Empty reports whether the set holds no transaction.
func (g GTIDs) Empty() bool { return g.base == "" && g.origin == "" }

func (g GTIDs) with(origin string, number uint64) (GTIDs, error) {
	if !g.Used() {
		return g, nil
	}
	if origin == g.origin && number == g.last+1 {
		g.last = number
		return g, nil
	}
	set, err := g.set()
	if err != nil {
		return g, err
	}
	return GTIDs{g.flavor, set.String(), origin, number, number}, nil
}

func (g GTIDs) set() (mysql.GTIDSet, error) {
	set, err := mysql.ParseGTIDSet(g.flavor, g.base)
	switch {
	case err != nil || g.origin == "":
	case g.flavor == mysql.MariaDBFlavor:
		err = set.Update(fmt.Sprintf("%s-%d", g.origin, g.last))
	default:
		err = set.Update(fmt.Sprintf("%s:%d-%d", g.origin, g.first, g.last))
	}
	if err != nil {
		return nil, fmt.Errorf("parse GTID set: %w", err)
	}
	return set, nil
}

// String spells the set as the server does. It is empty if the set is malformed.
func (g GTIDs) String() string {
	set, err := g.set()
	if err != nil {
		return ""
	}
	return set.String()
}

// Reached reports whether p is at or after other, a position on the same server.
func (p Position) Reached(other Position) (bool, error) {
	if !p.GTIDs.Used() || !p.GTIDs.SameKind(other.GTIDs) {
		return !p.Offset.Before(other.Offset), nil
	}
	mine, err := p.GTIDs.set()
	if err != nil {
		return false, err
	}
	theirs, err := other.GTIDs.set()
	return err == nil && mine.Contain(theirs), err
}

type storedPosition struct {
	Offset
	Flavor string `json:"gtid_flavor,omitempty"`
	GTIDs  string `json:"gtids,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (p Position) MarshalJSON() ([]byte, error) {
	stored := storedPosition{Offset: p.Offset, Flavor: p.GTIDs.flavor}
	if p.GTIDs.Used() {
		set, err := p.GTIDs.set()
		if err != nil {
			return nil, err
		}
		stored.GTIDs = set.String()
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Position) UnmarshalJSON(text []byte) error {
	var stored storedPosition
	err := json.Unmarshal(text, &stored)
	*p = Position{stored.Offset, GTIDs{flavor: stored.Flavor, base: stored.GTIDs}}
	return err
}
