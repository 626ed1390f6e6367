package binlog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWhatTheLogProvesOfATime(t *testing.T) {
	type logged struct {
		began int64
		transaction
	}
	rows := func(began int64) logged { return logged{began, transaction{server: 1}} }
	ddl := func(began, ended int64) logged { return logged{began, transaction{server: 1, ended: ended}} }
	stamped := func(micros int64) logged { return logged{50, transaction{server: 1, commitMicros: micros}} }
	replicated := logged{50, transaction{server: 2}}

	// The time is 100.5 s. Transactions count from 1, and 0 is none.
	for name, c := range map[string]struct {
		log            []logged
		earlier, later uint64
	}{
		"commit times":                       {[]logged{stamped(100_499_999), stamped(100_500_000)}, 1, 2},
		"a start alone proves nothing":       {[]logged{rows(1), rows(2), rows(101)}, 0, 3},
		"DDL that had ended":                 {[]logged{rows(1), ddl(2, 99), rows(3), rows(101)}, 2, 4},
		"DDL that ended later":               {[]logged{ddl(1, 1), ddl(2, 101)}, 1, 2},
		"more than can be under way":         {[]logged{rows(1), rows(2), rows(3), rows(4), rows(101)}, 2, 5},
		"the time's own second":              {[]logged{rows(1), rows(100), rows(100), ddl(100, 100)}, 0, 0},
		"the sessions of a replica's source": {[]logged{replicated, replicated, replicated, replicated}, 0, 0},
	} {
		proof := timeProof{at: time.UnixMilli(100_500), server: 1, inFlight: 2}
		var earlier, later uint64
		for i, l := range c.log {
			if n := uint64(i + 1); proof.note(&l.transaction, time.Unix(l.began, 0), Position{Offset: Offset{Pos: n}}) {
				later = n
				break
			}
		}
		if proof.earlier != nil {
			earlier = proof.earlier.Offset.Pos
		}
		require.Equal(t, []uint64{c.earlier, c.later}, []uint64{earlier, later}, name)
	}
}
