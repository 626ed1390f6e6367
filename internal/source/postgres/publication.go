package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// The server refuses an UPDATE or DELETE on a table that publishes them and has no replica identity.
// So there are two publications, and such a table goes in the one that publishes neither.
func (s *Source) allChanges() string     { return s.options.Slot }
func (s *Source) insertsOnly() string    { return s.options.Slot + "_inserts" }
func (s *Source) publications() []string { return []string{s.allChanges(), s.insertsOnly()} }

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// createPublications must precede the slot, which looks them up as of each change's time.
func (r *reader) createPublications(ctx context.Context) error {
	var generated bool
	err := r.control.QueryRow(ctx, "SELECT current_setting('server_version_num')::int >= 180000").Scan(&generated)
	if err != nil {
		return fmt.Errorf("read the server's version: %w", err)
	}
	options := "publish_via_partition_root = true"
	if generated {
		options += ", publish_generated_columns = stored"
	}
	for name, publish := range map[string]string{
		r.allChanges():  "insert, update, delete, truncate",
		r.insertsOnly(): "insert, truncate",
	} {
		_, err := r.control.Exec(ctx, fmt.Sprintf("CREATE PUBLICATION %s WITH (publish = '%s', %s)", quote(name), publish, options))
		if hasCode(err, codeExists) {
			_, err = r.control.Exec(ctx, fmt.Sprintf("ALTER PUBLICATION %s SET (publish = '%s', %s)", quote(name), publish, options))
		}
		if err != nil {
			return fmt.Errorf("create publication %s: %w", name, err)
		}
	}
	return nil
}

// publish puts each synced table in the publication that suits it, and takes all others out. It returns
// the tables that are now in place; one that DDL has locked is left for the next call.
func (r *reader) publish(ctx context.Context, now catalog) ([]uint32, error) {
	var synced, placed []uint32
	for _, oid := range sortedOIDs(now) {
		if t := r.state.Tables[oid]; t == nil || t.Skipped {
			continue
		}
		synced = append(synced, oid)
		unidentified := len(now[oid].Identity) == 0
		if unidentified && !r.insertsAlone[oid] {
			r.log.Warn(noIdentity(now[oid]).String())
		}
		r.insertsAlone[oid] = unidentified
		if err := r.place(ctx, oid, now[oid]); err == nil {
			placed = append(placed, oid)
		} else if hasCode(err, codeNoObject) && r.lacksPublication(ctx) {
			// From version 18 the server only warns of this, and leaves the changes out.
			return nil, r.gap("one of its publications has been dropped")
		} else if !metDDL(err) && !errors.Is(err, errOvertaken) && !hasCode(err, codeExists, codeNoObject) {
			// The last two mean that the guard has moved the table.
			return nil, fmt.Errorf("publish %s: %w", now[oid].quoted(), err)
		}
	}

	rows, _ := r.control.Query(ctx, `
		SELECT format('ALTER PUBLICATION %I DROP TABLE ONLY %s', p.pubname, r.prrelid::regclass)
		FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
		WHERE p.pubname = ANY($1) AND r.prrelid <> ALL(coalesce($2::oid[], '{}'))`, r.publications(), synced)
	removals, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return nil, fmt.Errorf("list published tables: %w", err)
	}
	for _, removal := range removals {
		if _, err := r.control.Exec(ctx, removal); err != nil && !metDDL(err) {
			return nil, fmt.Errorf("%s: %w", removal, err)
		}
	}
	return placed, nil
}

// lacksPublication reports whether one of the publications is known to be gone.
func (r *reader) lacksPublication(ctx context.Context) bool {
	var found int
	err := r.control.QueryRow(ctx, "SELECT count(*) FROM pg_publication WHERE pubname = ANY($1)", r.publications()).Scan(&found)
	return err == nil && found < len(r.publications())
}

func (r *reader) place(ctx context.Context, oid uint32, def *definition) error {
	want := r.suitable(def)
	if def.Publication == want {
		return nil
	}
	script := fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE ONLY %s", quote(want), def.quoted())
	if def.Publication != "" {
		script += fmt.Sprintf("; ALTER PUBLICATION %s DROP TABLE ONLY %s", quote(def.Publication), def.quoted())
	}
	return pgx.BeginFunc(ctx, r.control, func(pgx.Tx) error {
		if _, err := r.control.Exec(ctx, script); err != nil {
			return err
		}
		// DDL may have taken the identity away since def was read. The table is now locked against more.
		now, err := r.describe(ctx, r.control, oid)
		if err == nil && (now[oid] == nil || r.suitable(now[oid]) != want) {
			return errOvertaken
		}
		return err
	})
}

var errOvertaken = errors.New("DDL has changed the table meanwhile")

// suitable returns the publication in which a table stays writable.
func (s *Source) suitable(def *definition) string {
	if len(def.Identity) == 0 {
		return s.insertsOnly()
	}
	return s.allChanges()
}

func noIdentity(def *definition) check.Finding {
	subject := "table " + def.table("").Qualified()
	if def.Virtual != "" {
		remedy := fmt.Sprintf("make the column %s STORED", quote(def.Virtual))
		if len(def.Key) > 0 {
			remedy += ", or " + setIdentity(def, "DEFAULT")
		}
		return check.Require(false, subject, "the server cannot publish the updates and deletes of a table that has both REPLICA IDENTITY FULL "+
			"and a virtual generated column", remedy+", or exclude the table")
	}
	const problem = "it has no replica identity, so its updates and deletes are not synced"
	remedy := "give it a primary key that is not DEFERRABLE, or " + fullIdentity(def)
	if len(def.Key) == 0 {
		return check.Advise(false, subject, problem, remedy)
	}
	return check.Require(false, subject, problem, remedy)
}

func fullIdentity(def *definition) string { return setIdentity(def, "FULL") }

func setIdentity(def *definition, identity string) string {
	remedy := "run ALTER TABLE " + def.quoted() + " REPLICA IDENTITY " + identity
	if def.Partitioned {
		remedy += ", and the same for each partition"
	}
	return remedy
}

// requireIdentities refuses a table whose full identity the server cannot publish, and an upsert table whose
// key the log would not give for a delete. It judges only tables whose DDL has been followed, as the key may
// be about to change.
func (r *reader) requireIdentities(now catalog) error {
	for _, oid := range sortedOIDs(r.routes) {
		rt, t := r.routes[oid], r.state.Tables[oid]
		if t.Skipped || t.Seen != nil || !reflect.DeepEqual(t.Known, now[oid]) {
			continue
		}
		if t.Known.Virtual != "" {
			return check.Unmet([]check.Finding{noIdentity(t.Known)})
		}
		if err := requireOldRows(rt.target, t.Known); err != nil {
			return err
		}
		if rt.target.Append {
			continue
		}
		for _, i := range rt.key {
			if !slices.Contains(t.Known.Identity, t.Known.Columns[i].Num) {
				return fault.Refuse("table %s: its replica identity does not include the key (%s), so updates and deletes "+
					"cannot be applied; %s, or exclude it", rt.shape.Table.Qualified(), strings.Join(rt.target.Key, ", "), fullIdentity(t.Known))
			}
		}
	}
	return nil
}
