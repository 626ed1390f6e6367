package progress

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
)

type mapCache map[string][]byte

func (c mapCache) Get(_ context.Context, key string) ([]byte, error) { return c[key], nil }

func (c mapCache) Set(_ context.Context, key string, value []byte) error {
	c[key] = value
	return nil
}

type place interface {
	Claim(context.Context) (Claim, error)
}

func claim(t *testing.T, p place) Claim {
	t.Helper()
	c, err := p.Claim(t.Context())
	require.NoError(t, err)
	return c
}

func TestNewestClaimWinsAndInheritsTheState(t *testing.T) {
	for name, p := range map[string]place{
		"lake":  InLake{laketest.Local(t), DefaultNamespace, "db:3306/订单"},
		"cache": InCache{mapCache{}, "db:3306/订单"},
	} {
		t.Run(name, func(t *testing.T) {
			older := claim(t, p)
			require.Nil(t, older.State)
			require.NoError(t, older.Save(t.Context(), []byte(`{"at":1}`)))
			require.NoError(t, older.CheckClaim(t.Context()))

			newer := claim(t, p)
			require.Greater(t, newer.Epoch, older.Epoch)
			require.JSONEq(t, `{"at":1}`, string(newer.State))
			require.ErrorIs(t, older.Save(t.Context(), []byte(`{"at":9}`)), fault.ErrSuperseded)
			require.ErrorIs(t, older.CheckClaim(t.Context()), fault.ErrSuperseded)
			require.JSONEq(t, `{"at":1}`, string(claim(t, p).State))
		})
	}
}

func TestPipelinesWithLikeNamesKeepApart(t *testing.T) {
	catalog := laketest.Local(t)
	a := claim(t, InLake{catalog, DefaultNamespace, "shop.a"})
	claim(t, InLake{catalog, DefaultNamespace, "Shop-A"})
	require.NoError(t, a.CheckClaim(t.Context()))
}

func TestProgressTableStaysSmall(t *testing.T) {
	l := InLake{laketest.Local(t), DefaultNamespace, "p"}
	c := claim(t, l)
	for i := range 40 {
		require.NoError(t, c.Save(t.Context(), fmt.Append(nil, i)))
	}
	state, err := l.Read(t.Context())
	require.NoError(t, err)
	require.Equal(t, "39", string(state))
	require.NoError(t, c.CheckClaim(t.Context()), "reading does not take over")

	loaded, err := l.Catalog.Load(t.Context(), l.Name())
	require.NoError(t, err)
	require.Len(t, loaded.Metadata.Snapshots(), 1)
	files, bytes := 0, int64(0)
	require.NoError(t, loaded.Store.List(t.Context(), loaded.Metadata.Location(), func(o lake.Object) error {
		files++
		bytes = max(bytes, o.Size)
		return nil
	}))
	require.LessOrEqual(t, files, 12)
	require.Less(t, bytes, int64(6000))
}

type lostReply struct {
	lake.Catalog
	armed bool
}

func (c *lostReply) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	next, err := c.Catalog.Commit(ctx, base, reqs, updates)
	if c.armed {
		c.armed = false
		return nil, errors.New("connection reset")
	}
	return next, err
}

func TestSaveGoesOnAfterALostReply(t *testing.T) {
	catalog := &lostReply{Catalog: laketest.Local(t)}
	l := InLake{catalog, DefaultNamespace, "p"}
	c := claim(t, l)
	catalog.armed = true
	require.Error(t, c.Save(t.Context(), []byte("1")))
	require.NoError(t, c.Save(t.Context(), []byte("2")))
	require.Equal(t, "2", string(claim(t, l).State))
}

func TestNewerFormatIsRefused(t *testing.T) {
	_, err := parseRecord(map[string]string{versionKey: "2"})
	require.ErrorContains(t, err, "run a newer release")

	c := InCache{mapCache{}, "p"}
	require.NoError(t, c.Cache.Set(t.Context(), c.key(), []byte(`{"version":2}`)))
	_, err = c.Claim(t.Context())
	require.ErrorContains(t, err, "run a newer release")
	require.True(t, fault.IsRefusal(err))
}

// contested loses every commit to another writer while it is armed.
type contested struct {
	lake.Catalog
	armed   bool
	commits int
}

func (c *contested) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	if !c.armed {
		return c.Catalog.Commit(ctx, base, reqs, updates)
	}
	c.commits++
	return nil, fault.ErrConflict
}

func TestConflictsAreRetriedWithPausesAndThenReported(t *testing.T) {
	catalog := &contested{Catalog: laketest.Local(t)}
	l := InLake{catalog, DefaultNamespace, "p"}
	c := claim(t, l)
	catalog.armed = true
	for name, attempt := range map[string]func(context.Context) error{
		"save":  func(ctx context.Context) error { return c.Save(ctx, []byte("1")) },
		"claim": func(ctx context.Context) error { _, err := l.Claim(ctx); return err },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		began := time.Now()
		catalog.commits = 0
		require.ErrorIs(t, attempt(ctx), fault.ErrConflict, name)
		cancel()
		require.Equal(t, 8, catalog.commits, name)
		require.Greater(t, time.Since(began), 6*50*time.Millisecond, name)
	}
}
