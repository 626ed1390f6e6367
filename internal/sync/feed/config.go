package feed

import (
	"cmp"
	"context"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/ack"
)

// Config is what a Feed is made of. Its fields may be set until Run is called.
type Config struct {
	source.Settings
	Reader source.Reader
	// Identity finds the other pipelines that read the source.
	Identity Identity
	// Pack says that each Run becomes one message, and not each row.
	Pack bool
	// Typed, which needs Pack, says that nothing but our own output reads the messages, so typed rows need not be printed.
	Typed bool
	Audit Audit
	// OnLag, which may be nil, is told now and then how far the stored rows trail the source.
	OnLag func(time.Duration)
}

// Audit is what the pipeline's outputs ask for with `format_options.audit` and `audit_old_rows`.
type Audit struct{ Enabled, OldRows bool }

// shared is what all the parts of a feed have: the configuration, the output and the lock.
//
// Exported methods take the lock, as do the loops whose names start with keep. Any other method is called with the
// lock held, unless its comment says that it takes it.
type shared struct {
	Config
	// Run sets output and stop before it starts the reader.
	output Output
	// stop ends the feed with a cause.
	stop context.CancelCauseFunc
	// reading lasts as long as the reader's current run, and interrupt ends that, so that it starts again.
	reading   context.Context
	interrupt context.CancelCauseFunc

	// mu broadcasts when a batch is queued or acknowledged, when a checkpoint is saved, and when the feed ends.
	mu ack.Monitor
	// stopped says why the feed has ended.
	stopped error
}

// Numbered reports whether the output is ours, and so wants each message's change.Origin.
// It needs no lock, and may be called once Next has returned a batch.
func (s *shared) Numbered() bool { return s.output != Output(foreign{}) }

// JudgesDrops reports whether the feed looks at what becomes of each row, since the log may lack old rows.
// It may be called when Numbered may.
func (s *shared) JudgesDrops() bool {
	_, judges := s.Reader.(source.DropJudge)
	return judges && !s.Pack && s.Numbered()
}

// await returns nil once done is true, and an error if ctx or the feed ends first.
func (s *shared) await(ctx context.Context, done func() bool) error {
	err := s.mu.Await(ctx, func() bool { return s.stopped != nil || done() })
	return cmp.Or(err, s.stopped)
}

// unlocked calls the output, which may be slow, while other tables' rows flow on.
func (s *shared) unlocked(call func() error) error {
	s.mu.Unlock()
	defer s.mu.Lock()
	return call()
}
