package feed

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// OpenWindow implements source.Feed.
func (f *Feed) OpenWindow(change.Table) source.Window { return noWindow{} }

type noWindow struct{}

func (noWindow) Emit(context.Context, *change.Shape, typed.Block, int) error {
	return fault.Refuse("this feed does not load beside the log")
}

func (noWindow) Close() {}

// Reloads implements source.Feed.
func (f *Feed) Reloads() []change.Table { return nil }

// Park implements source.Feed.
func (f *Feed) Park(_ change.Table, cause error) error { return &fault.Refusal{Err: cause} }
