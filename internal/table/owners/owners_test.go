package owners

import (
	"maps"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

func named(name string) change.Table { return change.Table{Server: "p", Database: "shop", Name: name} }

func saved(r *Registry) iceberg.Properties {
	set := iceberg.Properties{}
	r.Save(set)
	return set
}

func TestStoredRecordIsReadWholeAndLeftAsItIs(t *testing.T) {
	r := Of(iceberg.Properties{Property(named("t")): `{"version":1,"pipeline":"p","table":"shop.t","generation":"g","settled":7,"reload_from":5,` +
		`"aliases":{"a":2},"dropped":[3],"follows_key":true,"guest":true,"gone":true,"disowned":true,"heir":true}`})
	all, err := r.All()
	require.NoError(t, err)
	require.Equal(t, []*Source{{
		Version: 1, Pipeline: "p", Table: "shop.t", Generation: "g", Watermark: 7, StaleFrom: 5, Aliases: map[string]int{"a": 2}, Dropped: []int{3},
		FollowsKey: true, FoundRows: true, Gone: true, GaveRows: true, TookRows: true,
	}}, all)
	_, err = r.Find(named("unknown"))
	require.NoError(t, err)
	require.Empty(t, saved(r))
}

func TestRowsGoWithARename(t *testing.T) {
	properties := iceberg.Properties{StreamsPrefix + "p": `{"version":2,"streams":{"shop.old":{"epoch":1,"stored":true},"shop.idle":{"epoch":1}}}`}
	r := Of(properties)
	from, _ := r.Register(named("old"))
	to, _ := r.Register(named("new"))
	require.True(t, r.HasRows(from))
	r.Transfer(from, to)
	maps.Copy(properties, saved(r))

	r = Of(properties)
	for name, want := range map[string]bool{"old": false, "new": true, "idle": false} {
		s, err := r.Find(named(name))
		require.NoError(t, err)
		require.Equal(t, want, r.HasRows(s), name)
	}
}

func TestDamagedLedgerIsTakenToHoldRows(t *testing.T) {
	require.True(t, Of(iceberg.Properties{StreamsPrefix + "p": "{"}).HasStored("p", "shop.t"))
}

func TestTwoWritersAreEnoughToShowAMerge(t *testing.T) {
	r := Of(iceberg.Properties{WritersProperty: `["p/shop.a"]`})
	r.AddWriters([]*change.Shape{{Table: named("a")}, {}})
	require.Empty(t, saved(r))
	require.Empty(t, r.OtherWriter(named("a")))

	r.AddWriters([]*change.Shape{{Table: named("b")}, {Table: named("c")}})
	require.Equal(t, iceberg.Properties{WritersProperty: `["p/shop.a","p/shop.b"]`}, saved(r))
	require.Equal(t, "p/shop.b", r.OtherWriter(named("a")))
}
