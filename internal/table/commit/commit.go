package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/semaphore"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// ErrAbandon, wrapped in a plan's error, ends a commit at once instead of trying again.
var ErrAbandon = errors.New("the commit no longer applies")

// Catalog is what a Committer needs of a lake.Catalog.
type Catalog interface {
	Load(ctx context.Context, name lake.Name) (*lake.Table, error)
	Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error)
}

// Change is what one commit does. It makes a snapshot if it adds or removes files, or has a Summary.
type Change struct {
	Add    []iceberg.DataFile
	Remove []*datafile.File
	// Seq holds, by path, the data sequence numbers of added files that do not take the new snapshot's.
	Seq map[string]int64
	// Replace says that the table's rows stay the same.
	Replace bool
	Summary iceberg.Properties
	// Properties are set on the table.
	Properties iceberg.Properties
	// Updates are other changes to the metadata. They apply first.
	Updates []table.Update
	// Schema is the one that Updates make current, if they do. The snapshot then has it.
	Schema *iceberg.Schema
	// Expire lists snapshots to forget. Files that only they need are then removed in the background.
	Expire []int64
	// Scratch lists files that were stored for this attempt alone. They are removed if it is known to have failed.
	Scratch []string
	// Obsolete lists files that no snapshot names, and that are removed once the change has landed, if the table GCEnabled.
	Obsolete []string
	// Watch, in a change that makes a snapshot, has the table record it, so that View.Damage can tell what follows.
	Watch Watch
	// Amends names a property whose new value is made from the base's. The attempt fails if that has been changed.
	Amends string

	// requires adds to the requirements that every commit has.
	requires []table.Requirement
}

// Plan works out a change for a version of the table, or returns nil if there is nothing to do. It is called
// again whenever an attempt fails. A change without a snapshot leaves no id to look for, so its plan must see
// for itself that an earlier attempt has landed.
type Plan func(ctx context.Context, base *View) (*Change, error)

// Landed describes a commit.
type Landed struct {
	// Change is the one that landed, or nil if there was nothing to do.
	Change *Change
	// Snapshot is the snapshot that it made, if any. The view may be of a later one.
	Snapshot *table.Snapshot
	View     *View
}

// Committer makes all of this process's commits to one table, one at a time and in the order asked. It holds that:
//  1. A change lands at most once. Every attempt pins the head of the main branch, and no new attempt is made before
//     the table has been searched for the earlier ones.
//  2. No file is removed while an attempt that names it may still land.
//  3. The removal of files never holds up a commit.
type Committer struct {
	// MaxSnapshots, if not 0, is how many snapshots are kept when nothing else expires them. See Surplus.
	MaxSnapshots int
	// Grace is how long data and delete files outlast the expired snapshot that removed them, counted from its
	// commit, for the sake of queries that are still reading them. Wait cuts it short.
	Grace time.Duration
	// Clock tells the time for TooOldToCommit.
	Clock func() time.Time

	catalog Catalog
	// turn is a lock that a context can give up waiting for.
	turn    *semaphore.Weighted
	view    atomic.Pointer[View]
	cleaner cleaner
	pauser  pauser
	// schemasLeft is how many idle schemas stayed after the last request to remove them. It is guarded by turn.
	schemasLeft int
}

// NewCommitter starts from a version of the table. Its background work ends with life.
func NewCommitter(life context.Context, catalog Catalog, view *View) *Committer {
	c := &Committer{catalog: catalog, turn: semaphore.NewWeighted(1), Grace: 10 * time.Minute, Clock: time.Now, cleaner: cleaner{life: life}}
	c.view.Store(view)
	return c
}

// View returns the latest version of the table that is known.
func (c *Committer) View() *View { return c.view.Load() }

// Wait returns once the files that are no longer needed have been removed.
func (c *Committer) Wait() { c.cleaner.flush() }

// AwaitingRemoval returns the files that no snapshot needs and that stay for the rest of their Grace.
func (c *Committer) AwaitingRemoval() []string { return c.cleaner.delayedPaths() }

// MinOrphanAge is the least age at which a file that no snapshot names may be removed.
const MinOrphanAge = 24 * time.Hour

// TooOldToCommit reports whether files that were stored at the given time of its Clock have waited too long, as through
// an outage. Another process may take them for orphans, so they must be written again.
func (c *Committer) TooOldToCommit(stored time.Time) bool {
	// Storage goes by the wall clock, which also runs while the machine sleeps.
	return c.Clock().Sub(stored.Round(0)) > MinOrphanAge/2
}

// Refresh asks the catalog for the table's current version.
func (c *Committer) Refresh(ctx context.Context) (*View, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.turn.Release(1)
	return c.reload(ctx)
}

func (c *Committer) reload(ctx context.Context) (*View, error) {
	old := c.View()
	t, err := c.catalog.Load(ctx, old.Name)
	if err != nil {
		return nil, err
	}
	view := old.next(t)
	c.view.Store(view)
	return view, nil
}

// Commit applies a plan to the table. It returns once that is durable, the plan abandons it, the table is
// gone (lake.ErrNoTable) or the policy gives up. Only in the last case is the outcome unknown.
func (c *Committer) Commit(ctx context.Context, policy fault.Policy, plan Plan) (landed Landed, err error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return Landed{}, err
	}
	defer c.turn.Release(1)
	c.pauser.pauseIfAsked(ctx, c.View())
	defer c.pauser.commitEnded(time.Now())
	loop := policy.Start()
	defer func() { loop.End(err) }()
	var pause pauseRequest
	defer pause.withdraw(ctx)
	var attempts []*attempt
	var won *attempt
	defer func() {
		for _, a := range attempts {
			// An attempt that was refused has failed for good once another has landed, or the history shows that it lost.
			superseded := landed.Change != nil && a != won
			if !a.unknown && (superseded || err != nil && a.lost) {
				c.cleaner.remove(a.base.Store, a.files())
			}
		}
	}()
	// A REST catalog refuses a commit only for what its requirements name. A tag, a hold or a retention setting
	// that came since the table was last read is none of that, so snapshots expire only from a fresh reading.
	fresh := c.View().ServerWritten && len(Surplus(c.View(), c.MaxSnapshots)) > 0
	// Otherwise the first attempt saves a request by using the version in hand. Each later one reads the table again.
	for ; ; fresh = true {
		won, err = c.try(ctx, plan, &attempts, fresh)
		switch {
		case err == nil && won.change == nil && !fresh:
			continue // That there is nothing to do holds only if nobody else has written.
		case err == nil:
			landed = c.finish(won)
			if won.change != nil && len(won.change.Expire) > 0 {
				c.askForSchemaRemoval(ctx)
			}
			return landed, nil
		case errors.Is(err, ErrAbandon), errors.Is(err, lake.ErrNoTable):
			return Landed{}, err
		case !fresh && fault.IsRefusal(err) && (len(attempts) == 0 || attempts[0].snapshot == nil):
			continue // Since it was last read, the table may have been mended, or lost a schema that the change goes back to.
		case errors.Is(err, fault.ErrConflict):
			pause.lostRace(ctx, c.View())
		}
		if err := loop.Pause(ctx, err); err != nil {
			return Landed{}, err
		}
	}
}

// try makes one attempt, unless it finds that an earlier one has landed, and returns the one that did.
func (c *Committer) try(ctx context.Context, plan Plan, attempts *[]*attempt, reload bool) (*attempt, error) {
	if reload {
		view, err := c.reload(ctx)
		if err != nil {
			return nil, err
		}
		for _, a := range *attempts {
			if landed, err := a.landedIn(ctx, view); landed || err != nil {
				return a, err
			}
		}
		// An outage can last for days. What was refused long ago need not be kept in mind.
		const remembered = 1000
		*attempts = (*attempts)[max(len(*attempts)-remembered, 0):]
	}
	base := c.View()
	change, err := plan(ctx, base)
	a := &attempt{base: base, change: change}
	if err != nil || change == nil {
		return a, err
	}
	updates, err := a.prepare(ctx, c.MaxSnapshots)
	if err == nil {
		err = c.checkAmended(ctx, base, change.Amends)
	}
	if err != nil {
		c.cleaner.remove(base.Store, a.files())
		return nil, err
	}
	*attempts = append(*attempts, a)
	t, err := c.catalog.Commit(ctx, base.Table, append(requirements(base), change.requires...), updates)
	if err != nil {
		a.unknown = !errors.Is(err, fault.ErrConflict)
		return nil, err
	}
	view := base.next(t)
	if a.snapshot != nil && view.SnapshotID() == a.snapshot.SnapshotID {
		view.manifests, view.listed = a.snapshot.manifests, true
	}
	c.view.Store(view)
	return a, nil
}

// checkAmended looks at a property just before a commit is sent, since a REST catalog has no requirement that pins one.
func (c *Committer) checkAmended(ctx context.Context, base *View, key string) error {
	if !base.ServerWritten || base.Properties[key] == "" {
		return nil
	}
	now, err := c.catalog.Load(ctx, base.Name)
	if err == nil && now.Metadata.Properties()[key] != base.Properties[key] {
		return fmt.Errorf("%w: the property %s of %s has changed", fault.ErrConflict, key, base.Name)
	}
	return err
}

// finish removes the files that a commit has made needless, and describes the commit.
func (c *Committer) finish(won *attempt) Landed {
	view := c.View()
	landed := Landed{Change: won.change, View: view}
	if won.change == nil {
		return landed
	}
	if won.snapshot != nil {
		landed.Snapshot = &won.snapshot.Snapshot
	}
	unneeded := outdatedMetadata(won.base, view)
	if view.GCEnabled() {
		unneeded = append(unneeded, won.change.Obsolete...)
	}
	c.cleaner.remove(view.Store, unneeded)
	if len(won.change.Expire) > 0 {
		c.cleaner.sweep(won.base, view, c.Grace)
	}
	return landed
}

// outdatedMetadata returns the metadata files that have dropped off the table's log.
func outdatedMetadata(before, after *View) []string {
	if !after.Properties.GetBool(table.MetadataDeleteAfterCommitEnabledKey, true) {
		return nil
	}
	logged := map[string]bool{after.MetadataLocation: true}
	for entry := range after.Metadata.PreviousFiles() {
		logged[entry.MetadataFile] = true
	}
	var outdated []string
	for entry := range before.Metadata.PreviousFiles() {
		if !logged[entry.MetadataFile] {
			outdated = append(outdated, entry.MetadataFile)
		}
	}
	return outdated
}

// attempt is one try at a commit.
type attempt struct {
	base     *View
	change   *Change
	snapshot *snapshot
	// unknown says that the request was sent and no clear answer came, so it may land at any time.
	unknown bool
	// lost says that the table's history shows another snapshot in its place.
	lost bool
}

// requirements pins the head, so that of several attempts on one base only one can land.
func requirements(base *View) []table.Requirement {
	var head *int64
	if base.Snapshot != nil {
		head = &base.Snapshot.SnapshotID
	}
	return []table.Requirement{
		table.AssertTableUUID(base.Metadata.TableUUID()), table.AssertRefSnapshotID(table.MainBranch, head),
		table.AssertCurrentSchemaID(base.Schema.ID), table.AssertLastAssignedFieldID(base.Metadata.LastColumnID()),
		table.AssertDefaultSpecID(base.Spec.ID()),
	}
}

// landedIn reports whether the attempt is part of a later version of the table. It looks for, in this order:
//  1. The attempt's snapshot, or one that names it as its parent.
//  2. An unbroken history since the attempt's base, which shows that it has not landed.
//  3. The files that the attempt adds, since the snapshots that would tell may have expired.
func (a *attempt) landedIn(ctx context.Context, view *View) (bool, error) {
	if a.snapshot == nil {
		return false, nil
	}
	id := a.snapshot.SnapshotID
	later, unbroken := view.Since(a.base.SnapshotID())
	if view.Metadata.SnapshotByID(id) != nil || slices.ContainsFunc(later, func(s *table.Snapshot) bool { return orZero(s.ParentSnapshotID) == id }) {
		return true, nil
	}
	if unbroken && a.base.Snapshot != nil {
		a.lost = len(later) > 0
		return false, nil
	}
	files, err := view.Files(ctx)
	if err != nil {
		return false, fmt.Errorf("look for an earlier attempt: %w", err)
	}
	added := map[string]bool{}
	for _, f := range a.change.Add {
		added[f.FilePath()] = true
	}
	return slices.ContainsFunc(files, func(f *datafile.File) bool { return added[f.Path] }), nil
}

// files returns what was stored for this attempt alone.
func (a *attempt) files() []string {
	if a.snapshot == nil {
		return a.change.Scratch
	}
	return slices.Concat(a.change.Scratch, a.snapshot.written)
}

// prepare stores the attempt's manifests, and returns the updates to send to the catalog.
func (a *attempt) prepare(ctx context.Context, maxSnapshots int) ([]table.Update, error) {
	change := a.change
	updates := slices.Clone(change.Updates)
	if len(change.Add)+len(change.Remove)+len(change.Summary) > 0 {
		base := a.base
		if change.Schema != nil && len(change.Add)+len(change.Remove) > 0 {
			base = base.At(base.Snapshot)
			base.Schema = change.Schema
		}
		a.snapshot = newSnapshot(base)
		if err := a.snapshot.build(ctx, change); err != nil {
			return nil, err
		}
		updates = append(updates, a.snapshot.updates()...)
		if change.Watch != Unwatched {
			head := headAfter(a.base, &a.snapshot.Snapshot, change.Watch)
			updates = append(updates, table.NewSetPropertiesUpdate(iceberg.Properties{HeadKey: head}))
		}
		if change.Expire == nil {
			change.Expire = Surplus(a.base, maxSnapshots)
		}
	}
	if len(change.Properties) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(change.Properties))
	}
	if len(change.Expire) == 0 {
		return updates, nil
	}
	return withSchemaRemoval(ctx, a.base, append(updates, table.NewRemoveSnapshotsUpdate(change.Expire, false))), nil
}
