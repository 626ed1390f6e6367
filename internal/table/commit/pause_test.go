package commit_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

func TestABusyWriterPausesForASlowOne(t *testing.T) {
	busy := orders(t)
	slow := tabletest.Open(t, busy.Catalog)
	note := func(pause time.Duration) commit.Plan {
		return func(context.Context, *commit.View) (*commit.Change, error) {
			time.Sleep(pause)
			return &commit.Change{Summary: iceberg.Properties{"pause": pause.String()}}, nil
		}
	}
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for err == nil {
			select {
			case <-stop:
				stopped <- nil
				return
			default:
				_, err = busy.Commit(t.Context(), fault.Policy{}, note(20*time.Millisecond))
			}
		}
		stopped <- err
	}()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := slow.Commit(ctx, fault.Policy{Initial: 1, Max: time.Millisecond, Forever: true}, note(300*time.Millisecond))
	close(stop)
	require.NoError(t, errors.Join(err, <-stopped))
	_, unneeded := slow.Audit()
	require.NotContains(t, unneeded, commit.PauseFile)
}

func TestAWriterAsksForAPauseAfterFourLostRacesAndThenWithdraws(t *testing.T) {
	other := orders(t)
	slow := tabletest.Open(t, other.Catalog)
	asked := func() bool {
		_, err := other.View().Store.Get(t.Context(), other.View().MetadataPath(commit.PauseFile))
		return err == nil
	}
	lost := 0
	slow.Do(func(*commit.View) *commit.Change {
		if !asked() {
			other.Append(row(lost))
			lost++
		}
		return &commit.Change{Summary: iceberg.Properties{"test": "slow"}}
	})
	require.Equal(t, 4, lost)
	require.False(t, asked())
}

func TestAttemptsThatLostLeaveNothingWhenTheCommitIsAbandoned(t *testing.T) {
	first := orders(t)
	first.Append(row(1))
	second := tabletest.Open(t, first.Catalog)
	data, _ := first.Files()
	remove(first, data...)
	_, err := second.Commit(t.Context(), fault.Policy{}, func(context.Context, *commit.View) (*commit.Change, error) {
		return &commit.Change{Remove: data}, nil
	})
	require.ErrorIs(t, err, commit.ErrAbandon)
	second.RequireTidy()
}
