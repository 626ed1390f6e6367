package server

import (
	"context"
	"strings"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// probePause is the time between two probes of a table, and how long one may take before its state is asked for.
const probePause = 100 * time.Millisecond

// AwaitContention returns true once a session waits for an exclusive lock on a table, as DDL and LOCK TABLES do. It
// returns false when ctx ends. An account sees only its own sessions, so the waiting one is found indirectly:
//
//  1. A probe reads the table again and again. A new reader queues behind a session that waits for the lock.
//  2. If the probe is slow to answer, a second connection looks up its state in the process list.
//
// The first probe comes after a pause, so a table that is read quickly costs no connection.
func (a Address) AwaitContention(ctx context.Context, name sqlddl.Name) bool {
	for fault.Sleep(ctx, probePause) == nil {
		// After an error, such as too many connections, it is simply tried again.
		if contended, _ := a.probe(ctx, name); contended {
			return true
		}
	}
	return false
}

// probe queries the table on one connection until it is contended, ctx ends or something fails.
func (a Address) probe(ctx context.Context, name sqlddl.Name) (contended bool, err error) {
	// A probe is short, so it is let finish: a server counts connections that are cut against their host.
	session, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(10*probePause, cut) })()
	conn, err := a.Connect(session)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	id, err := conn.Query("SELECT CONNECTION_ID()")
	for err == nil && !contended {
		answer := make(chan error, 1)
		// NOW() keeps the answer out of a query cache, which takes no lock.
		go func() { answer <- conn.Exec("SELECT NOW() FROM " + name.Quoted() + " LIMIT 0") }()
		contended, err = a.awaitProbe(session, id[0][0], answer, cut)
		if !contended && fault.Sleep(ctx, probePause) != nil {
			break
		}
	}
	return contended, err
}

// awaitProbe returns once the probe has been answered. It cuts one that is found queued for a lock.
func (a Address) awaitProbe(ctx context.Context, id string, answer <-chan error, cut func()) (queued bool, err error) {
	for {
		select {
		case err := <-answer:
			return Locked(err), err
		case <-time.After(probePause):
			if a.isQueued(ctx, id) {
				cut()
				<-answer
				return true, nil
			}
		}
	}
}

func (a Address) isQueued(ctx context.Context, id string) bool {
	conn, err := a.Connect(ctx)
	if err != nil {
		return false
	}
	defer conn.Close()
	rows, err := conn.Query("SELECT state FROM information_schema.processlist WHERE id = " + id)
	if err != nil || len(rows) == 0 {
		return false
	}
	return strings.Contains(rows[0][0], "metadata lock") || strings.Contains(rows[0][0], "table flush")
}
