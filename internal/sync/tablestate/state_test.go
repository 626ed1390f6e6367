package tablestate

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

func TestEveryTransition(t *testing.T) {
	from := [...]State{Unannounced, Skipped, Following, Loading, AwaitingReload, Reloading, Parked}
	for event, to := range map[Event][len(from)]State{
		Accepted:     {Following, Following, Following, Loading, Following, Reloading, Following},
		LeftOut:      {Skipped, Skipped, Skipped, Skipped, Skipped, Skipped, Skipped},
		ReloadNeeded: {AwaitingReload, AwaitingReload, AwaitingReload, AwaitingReload, AwaitingReload, AwaitingReload, AwaitingReload},
		LoadBegan:    {Unannounced, Skipped, Loading, Loading, Loading, Loading, Parked},
		ReloadBegan:  {Unannounced, Skipped, Reloading, Reloading, Reloading, Reloading, Parked},
		LoadEnded:    {Unannounced, Skipped, Following, Following, AwaitingReload, Following, Parked},
		Unreadable:   {Parked, Parked, Parked, Parked, Parked, Parked, Parked},
		Removed:      {Unannounced, Unannounced, Unannounced, Unannounced, Unannounced, Unannounced, Unannounced},
		Restarted:    {Unannounced, Unannounced, Unannounced, Unannounced, Unannounced, Unannounced, Unannounced},
	} {
		for i, state := range from {
			require.Equal(t, to[i], Next(state, event), "%s, then %s", state, event)
		}
	}
}

func TestDecide(t *testing.T) {
	orders := &change.Shape{Table: change.Table{Database: "shop", Name: "orders"}}
	sales := &change.Shape{Table: change.Table{Database: "shop", Name: "sales"}}
	// Each of these edits the facts of a table that is announced and in step.
	var (
		altered   = func(f *Facts) { f.Change = &change.SchemaChange{Old: orders, New: orders} }
		renamed   = func(f *Facts) { f.Change = &change.SchemaChange{Old: orders, New: sales} }
		created   = func(f *Facts) { f.Change = &change.SchemaChange{New: orders} }
		stale     = func(f *Facts) { f.Stale = change.RowsRewritten }
		owed      = func(f *Facts) { f.Owed = Requested }
		frozen    = func(f *Facts) { f.Frozen = true }
		damaged   = func(f *Facts) { f.Damage = "rolled back" }
		noLoads   = func(f *Facts) { f.CanLoad = false }
		skipped   = func(f *Facts) { f.Skip = true }
		unseen    = func(f *Facts) { f.SavedTarget = "" }
		leftOut   = func(f *Facts) { f.SavedTarget = NoTarget }
		replaced  = func(f *Facts) { f.Target = "second" }
		several   = func(f *Facts) { f.SeveralOutputs = true }
		copyLost  = func(f *Facts) { f.CopyLost = true }
		appends   = func(f *Facts) { f.Append = true }
		keeps     = func(f *Facts) { f.Keeps = true }
		history   = func(f *Facts) { f.History = true }
		rewritten = Reason(change.RowsRewritten)
	)
	type given = []func(*Facts)
	for name, c := range map[string]struct {
		given given
		want  Decision
		err   error
	}{
		"in step":                          {want: Decision{Accepted, ""}},
		"new to the pipeline":              {given: given{unseen}, want: Decision{Accepted, ""}},
		"skipped":                          {given: given{skipped, replaced, altered, owed}, want: Decision{LeftOut, ""}},
		"harmless schema change":           {given: given{altered}, want: Decision{Accepted, ""}},
		"rows rewritten":                   {given: given{altered, stale}, want: Decision{ReloadNeeded, rewritten}},
		"reload still owed":                {given: given{altered, owed}, want: Decision{ReloadNeeded, Requested}},
		"announced again":                  {given: given{owed}, want: Decision{ReloadNeeded, Requested}},
		"damaged":                          {given: given{damaged}, want: Decision{ReloadNeeded, "rolled back"}},
		"target replaced":                  {given: given{replaced}, want: Decision{ReloadNeeded, TargetReplaced}},
		"dropped and created again":        {given: given{created, replaced}, want: Decision{Accepted, ""}},
		"left out before":                  {given: given{leftOut}, want: Decision{ReloadNeeded, WasLeftOut}},
		"another output's target replaced": {given: given{several, copyLost}, want: Decision{ReloadNeeded, CopyReplaced}},

		"no loads, rows rewritten":  {given: given{noLoads, altered, stale}, err: change.ErrNoReload},
		"no loads, renamed":         {given: given{noLoads, renamed, stale}, want: Decision{Accepted, ""}},
		"no loads, target replaced": {given: given{noLoads, replaced}, want: Decision{Accepted, ""}},

		"history to keep":            {given: given{altered, stale, keeps, history}, want: Decision{Accepted, rewritten}},
		"history, damaged":           {given: given{damaged, keeps, history}, want: Decision{Accepted, "rolled back"}},
		"history, but frozen":        {given: given{owed, frozen, keeps, history}, want: Decision{ReloadNeeded, Requested}},
		"no history yet":             {given: given{altered, stale, keeps}, want: Decision{ReloadNeeded, rewritten}},
		"history that is not kept":   {given: given{altered, stale, history}, want: Decision{ReloadNeeded, rewritten}},
		"history, left out":          {given: given{leftOut, keeps, history}, want: Decision{Accepted, WasLeftOut}},
		"history beside a lost copy": {given: given{several, copyLost, appends, keeps, history}, want: Decision{ReloadNeeded, CopyReplaced}},
		"history beside an upsert":   {given: given{several, leftOut, keeps, history}, want: Decision{ReloadNeeded, WasLeftOut}},
		"history in every output":    {given: given{several, leftOut, appends, keeps, history}, want: Decision{Accepted, WasLeftOut}},
	} {
		t.Run(name, func(t *testing.T) {
			facts := Facts{CanLoad: true, Target: "first", SavedTarget: "first"}
			for _, edit := range c.given {
				edit(&facts)
			}
			got, err := Decide(facts)
			require.ErrorIs(t, err, c.err)
			require.Equal(t, c.want, got)
		})
	}
}
