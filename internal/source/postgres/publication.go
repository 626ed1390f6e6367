package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// publications is the stem of the names of a slot's two publications. The server refuses an UPDATE or DELETE on a table
// that publishes them and has no replica identity, so such a table goes in the one that publishes neither.
type publications string

func (p publications) allChanges() string  { return string(p) }
func (p publications) insertsOnly() string { return string(p) + "_inserts" }
func (p publications) names() []string     { return []string{p.allChanges(), p.insertsOnly()} }

// publisher keeps each synced table in the publication that suits its replica identity.
type publisher struct {
	*catalog
	// warned holds the tables of which the user has been told that only their inserts are synced.
	warned map[uint32]bool
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// createPublications must precede the slot, which looks them up as of each change's time.
func (p *publisher) createPublications(ctx context.Context) error {
	var generated bool
	err := p.control.QueryRow(ctx, "SELECT current_setting('server_version_num')::int >= 180000").Scan(&generated)
	if err != nil {
		return fmt.Errorf("read the server's version: %w", err)
	}
	options := "publish_via_partition_root = true"
	if generated {
		options += ", publish_generated_columns = stored"
	}
	for name, publish := range map[string]string{
		p.publications.allChanges():  "insert, update, delete, truncate",
		p.publications.insertsOnly(): "insert, truncate",
	} {
		_, err := p.control.Exec(ctx, fmt.Sprintf("CREATE PUBLICATION %s WITH (publish = '%s', %s)", quote(name), publish, options))
		if hasCode(err, codeExists) {
			_, err = p.control.Exec(ctx, fmt.Sprintf("ALTER PUBLICATION %s SET (publish = '%s', %s)", quote(name), publish, options))
		}
		if err != nil {
			return fmt.Errorf("create publication %s: %w", name, err)
		}
	}
	return nil
}

// publish puts each synced table in the publication that suits it, and takes all others out. It returns
// the tables that are now in place; one that DDL has locked is left for the next call.
func (p *publisher) publish(ctx context.Context, now definitions) ([]uint32, error) {
	var synced, placed []uint32
	for _, oid := range sortedOIDs(now) {
		if t := p.state.Tables[oid]; t == nil || t.Skipped {
			continue
		}
		synced = append(synced, oid)
		unidentified := len(now[oid].Identity) == 0
		if unidentified && !p.warned[oid] {
			p.log.Warn(noIdentity(now[oid]).String())
		}
		p.warned[oid] = unidentified
		if p.resting(oid) && now[oid].Publication == "" {
			continue
		}
		switch err := p.place(ctx, oid, now[oid]); {
		case err == nil:
			placed = append(placed, oid)
		case hasCode(err, codeNoObject) && p.lacksPublication(ctx):
			// From version 18 the server only warns of this, and leaves the changes out.
			return nil, p.gap("one of its publications has been dropped")
		case metDDL(err), errors.Is(err, errOutdated), hasCode(err, codeExists, codeNoObject):
			// DDL or the guard has got to the table first, so it is left for the next call.
		case hasCode(err, codeDenied):
			if err := p.park(oid, fmt.Errorf("publish %s: %w", now[oid].quoted(), err)); err != nil {
				return nil, err
			}
		default:
			return nil, fmt.Errorf("publish %s: %w", now[oid].quoted(), err)
		}
	}

	rows, _ := p.control.Query(ctx, `
		SELECT format('ALTER PUBLICATION %I DROP TABLE ONLY %s', p.pubname, r.prrelid::regclass)
		FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
		WHERE p.pubname = ANY($1) AND r.prrelid <> ALL(coalesce($2::oid[], '{}'))`, p.publications.names(), synced)
	removals, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return nil, fmt.Errorf("list published tables: %w", err)
	}
	for _, removal := range removals {
		if _, err := p.control.Exec(ctx, removal); err != nil && !metDDL(err) {
			return nil, fmt.Errorf("%s: %w", removal, err)
		}
	}
	return placed, nil
}

// lacksPublication reports whether one of the publications is known to be gone.
func (p *publisher) lacksPublication(ctx context.Context) bool {
	var found int
	err := p.control.QueryRow(ctx, "SELECT count(*) FROM pg_publication WHERE pubname = ANY($1)", p.publications.names()).Scan(&found)
	return err == nil && found < len(p.publications.names())
}

// place moves one table to the publication that suits it.
func (p *publisher) place(ctx context.Context, oid uint32, def *definition) error {
	want := p.publications.suitable(def)
	if def.Publication == want {
		return nil
	}
	script := fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE ONLY %s", quote(want), def.quoted())
	if def.Publication != "" {
		script += fmt.Sprintf("; ALTER PUBLICATION %s DROP TABLE ONLY %s", quote(def.Publication), def.quoted())
	}
	return pgx.BeginFunc(ctx, p.control, func(pgx.Tx) error {
		if _, err := p.control.Exec(ctx, script); err != nil {
			return err
		}
		// DDL may have taken the identity away since def was read. The table is now locked against more.
		now, err := p.describe(ctx, p.control, oid)
		if err == nil && (now[oid] == nil || p.publications.suitable(now[oid]) != want) {
			return errOutdated
		}
		return err
	})
}

// suitable returns the publication in which a table stays writable.
func (p publications) suitable(def *definition) string {
	if len(def.Identity) == 0 {
		return p.insertsOnly()
	}
	return p.allChanges()
}

// noIdentity describes a table whose updates and deletes the server cannot publish.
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

// parkUnfit parks the tables whose changes the log cannot give as they are needed, and returns them. It judges only tables
// whose DDL has been followed, as the key may be about to change.
func (p *publisher) parkUnfit(now definitions) (map[uint32]bool, error) {
	unfit := map[uint32]bool{}
	for _, oid := range sortedOIDs(p.bindings) {
		t := p.state.Tables[oid]
		if t.Skipped || !t.matches(now[oid]) {
			continue
		}
		cause := requireIdentity(p.bindings[oid], t.Known)
		if cause == nil {
			continue
		}
		unfit[oid] = true
		if err := p.park(oid, cause); err != nil {
			return nil, err
		}
	}
	return unfit, nil
}

// requireIdentity refuses a table whose full identity the server cannot publish, and an upsert table whose
// key the log would not give for a delete.
func requireIdentity(b *binding, def *definition) error {
	if def.Virtual != "" {
		return check.Unmet([]check.Finding{noIdentity(def)})
	}
	if err := requireOldRows(b.handling, def); err != nil || b.handling.Append {
		return err
	}
	for _, i := range b.key {
		if !slices.Contains(def.Identity, def.Columns[i].Num) {
			return fault.Refuse("table %s: its replica identity does not include the key (%s), so updates and deletes "+
				"cannot be applied; %s, or exclude it", b.shape.Table.Qualified(), strings.Join(b.handling.Key, ", "), fullIdentity(def))
		}
	}
	return nil
}
