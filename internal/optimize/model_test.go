package optimize

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

// TestModel has two optimizers overtaken by upserts and by each other, or killed, at their commits. Every snapshot
// that is kept must hold what the model held. DLC_SEEDS sets the number of histories.
func TestModel(t *testing.T) {
	seeds, _ := strconv.Atoi(os.Getenv("DLC_SEEDS"))
	for seed := range max(seeds, 4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{t: t, tb: newTable(t, seed%2 == 1), random: rand.New(rand.NewPCG(uint64(seed), 1)), rows: map[int]string{}, at: map[int64][]string{}}
			if seed%4 >= 2 {
				sortBy(t, m.tb, descending(3))
			}
			for range 25 {
				m.upsert()
				if m.random.IntN(3) == 0 {
					m.optimize(true)
				}
			}
			age(t, m.tb)
			run(t, m.tb, m.config(), Full)
			m.check()
			m.tb.RequireTidy()
			require.Zero(t, health(t, m.tb).DeleteFiles)
		})
	}
}

type model struct {
	t      *testing.T
	tb     *tabletest.Table
	random *rand.Rand
	rows   map[int]string
	// at holds the rows after the upsert with each sequence number.
	at map[int64][]string
}

func (m *model) config() Config {
	c := Defaults()
	c.MinFiles, c.Snapshots.MinCount, c.Snapshots.MaxCount = 3, 1, 1+m.random.IntN(6)
	return c
}

func (m *model) upsert() {
	var rows, deleted []string
	for _, id := range m.random.Perm(300)[:1+m.random.IntN(80)] {
		if m.rows[id] = order(id, m.random.IntN(1000)); m.random.IntN(5) > 0 {
			rows = append(rows, m.rows[id])
		} else {
			deleted = append(deleted, m.rows[id])
			delete(m.rows, id)
		}
	}
	_, err := m.tb.Refresh(m.t.Context())
	require.NoError(m.t, err)
	landed := m.tb.Upsert([]iceberg.ManifestEntryContent{position, equality}[m.random.IntN(2)], rows, deleted...)
	m.at[landed.Snapshot.SequenceNumber] = slices.Collect(maps.Values(m.rows))
}

func (m *model) optimize(rival bool) {
	ctx, kill := context.WithCancel(m.t.Context())
	defer kill()
	process := tabletest.Open(m.t, &overtaken{Catalog: m.tb.Catalog, before: func() {
		switch n := m.random.IntN(12); {
		case n < 4:
			m.upsert()
		case n == 4:
			kill()
		case n == 5 && rival:
			m.optimize(false)
		}
	}})
	if rival {
		age(m.t, m.tb) // No other is at work.
	}
	_, err := newOptimizer(m.t, m.config()).Run(ctx, process.Committer, Options{Effort: Effort(m.random.IntN(3))})
	if ctx.Err() == nil && !errors.Is(err, commit.ErrAbandon) {
		require.NoError(m.t, err)
	}
	process.Wait()
	m.check()
}

func (m *model) check() {
	view := m.tb.Fresh()
	for _, s := range view.Metadata.Snapshots() {
		seq := s.SequenceNumber
		for _, ok := m.at[seq]; !ok; _, ok = m.at[seq] {
			seq--
		}
		requireSame(m.t, m.at[seq], tabletest.Rows(m.t, view.At(&s)))
	}
}

// TestModelInAStorm optimizes through a catalog and a store that fail in bursts. A run may fail, but may change no row.
func TestModelInAStorm(t *testing.T) {
	seeds, _ := strconv.Atoi(os.Getenv("DLC_SEEDS"))
	for seed := range uint64(max(seeds, 2)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{t: t, tb: newTable(t, seed%2 == 1), random: rand.New(rand.NewPCG(seed, 2)), rows: map[int]string{}, at: map[int64][]string{}}
			storm := laketest.Storm(m.tb.Catalog, seed)
			process := &tableState{committer: commit.NewCommitter(t.Context(), storm, m.tb.Fresh())}
			process.committer.Grace = 0
			for range 10 {
				m.upsert()
				age(t, m.tb)
				process.expiry, process.orphans = time.Time{}, time.Time{}
				_, err := newOptimizer(t, m.config()).run(t.Context(), process, Options{Effort: Effort(m.random.IntN(3))})
				if !errors.Is(err, laketest.ErrStorm) && !errors.Is(err, commit.ErrAbandon) {
					require.NoError(t, err)
				}
				process.committer.Wait()
				m.check()
			}
		})
	}
}
