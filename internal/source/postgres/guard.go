package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
)

// guardScript makes the event triggers that keep published tables writable, also while no input runs.
//
//go:embed guard.sql
var guardScript string

// listRepairs is the guard's own query. Its rows are the statements that make published tables writable again.
var listRepairs = "SELECT repair FROM (" + strings.Split(guardScript, "$repairs$")[1] + ") repairs"

// protectWrites mends those publications of ours that make the application's writes fail, and installs the guard.
// It precedes whatever may stop the run, and takes in the publications of retired slots and of older releases.
func protectWrites(ctx context.Context, conn *pgx.Conn, log *slog.Logger) error {
	rows, _ := conn.Query(ctx, listRepairs)
	repairs, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return fmt.Errorf("inspect the publications: %w", err)
	}
	for _, repair := range repairs {
		if _, err := conn.Exec(ctx, repair); metDDL(err) || hasCode(err, codeDenied, codeNoObject, codeExists) {
			// The table is locked or another role's now, or another process has just moved it.
			log.Warn("A publication could not be adjusted.", "statement", repair, "error", err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", repair, err)
		}
	}

	guarded, err := isGuarded(ctx, conn)
	if err != nil || guarded {
		return err
	}
	// Managed servers allow event triggers to roles of their own, so only an attempt tells.
	_, err = conn.Exec(ctx, guardScript)
	if _, refused := errors.AsType[*pgconn.PgError](err); !refused {
		return err
	}
	// Another input may have been first.
	if guarded, _ := isGuarded(ctx, conn); !guarded {
		log.Warn(guardFinding(false).String(), "error", err)
	}
	return nil
}

// isGuarded reports whether the guard's event triggers are installed and enabled. A trigger does not count unless its
// owner also owns its function and schema, since another role could change what it does.
func isGuarded(ctx context.Context, conn *pgx.Conn) (guarded bool, err error) {
	err = conn.QueryRow(ctx, `SELECT count(*) = 2 FROM pg_event_trigger
		JOIN pg_proc p ON p.oid = evtfoid AND p.proowner = evtowner
		JOIN pg_namespace n ON n.oid = p.pronamespace AND n.nspowner = evtowner
		WHERE evtname IN ('dlc_connect_guard_alter', 'dlc_connect_guard_drop') AND evtenabled <> 'D'`).Scan(&guarded)
	if err != nil {
		return false, fmt.Errorf("look up the guard: %w", err)
	}
	return guarded, nil
}

func checkGuard(ctx context.Context, conn *pgx.Conn) ([]check.Finding, error) {
	guarded, err := isGuarded(ctx, conn)
	superuser := conn.PgConn().ParameterStatus("is_superuser") == "on"
	return []check.Finding{guardFinding(guarded || superuser)}, err
}

func guardFinding(guarded bool) check.Finding {
	return check.Advise(guarded, "guard",
		"it is not installed, so after DDL that takes a table's replica identity away, "+
			"the server refuses the table's updates and deletes until a running input has noticed",
		"have a superuser run guard.sql in this database, as docs/postgres.md describes")
}
