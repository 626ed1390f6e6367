package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// reminder is how often a fault that lasts is logged again.
const reminder = 5 * time.Minute

// Policy says how to retry. The zero value gives up at once on a refusal, and on any other error after
// a few attempts, which suits a command.
type Policy struct {
	// Initial and Max bound the pause between attempts. They default to 50 ms and 5 s.
	Initial, Max time.Duration
	// Forever keeps trying until the context ends, refusals too, since a person may mend their cause.
	Forever bool
	Log     *slog.Logger
	// Refusals, if set, keeps loops that meet the same refusal from each logging it.
	Refusals *Refusals
	// Watch, if set, is told of each error that is retried, and with nil of the end of a loop that had one.
	Watch func(loop *Loop, err error)
	// GiveUp, if set, is asked after each failed attempt but a conflict, with how long such attempts have been failing.
	// It ends the run, whatever Forever says, with an error of which IsGivenUp is true.
	GiveUp func(err error, lasted time.Duration) bool
}

// Loop is the state of one run of attempts.
type Loop struct {
	policy   Policy
	pauses   Backoff
	attempts int
	refusal  string
	logged   time.Time
	// failing is when the attempts began to fail, other than by a conflict.
	failing time.Time
}

type givenUp struct{ error }

func (g givenUp) Unwrap() error { return g.error }

// IsGivenUp reports whether a policy's GiveUp has ended a run with err.
func IsGivenUp(err error) bool {
	_, ok := errors.AsType[givenUp](err)
	return ok
}

// Start begins a run of attempts. The caller must call End.
func (p Policy) Start() *Loop {
	if p.Log == nil {
		p.Log = slog.New(slog.DiscardHandler)
	}
	if p.Refusals == nil {
		p.Refusals = &Refusals{}
	}
	pauses := Backoff{Initial: cmp.Or(p.Initial, 50*time.Millisecond), Max: cmp.Or(p.Max, 5*time.Second)}
	return &Loop{policy: p, pauses: pauses}
}

// Do calls work until it succeeds or the policy gives up.
func (p Policy) Do(ctx context.Context, work func() error) (err error) {
	loop := p.Start()
	defer func() { loop.End(err) }()
	for {
		err = work()
		if err == nil {
			return nil
		}
		if err := loop.Pause(ctx, err); err != nil {
			return err
		}
	}
}

// Pause reports a failed attempt and waits. It returns nil if another attempt is due, and else why not.
func (l *Loop) Pause(ctx context.Context, err error) error {
	const impatientAttempts = 8
	if ctx.Err() != nil {
		return fmt.Errorf("stopped: %w", err)
	}
	l.attempts++
	if !l.policy.Forever && (IsRefusal(err) || l.attempts >= impatientAttempts) {
		return err
	}
	if l.givesUp(err) {
		return givenUp{err}
	}
	l.report(err)
	pause := l.pauses.After(l.attempts - 1)
	if errors.Is(err, ErrConflict) {
		// Waiting long would hand every turn to a busier writer.
		pause = min(pause, pause/16+l.pauses.Initial)
		if l.attempts == 1 {
			return nil
		}
	}
	if Sleep(ctx, pause) != nil {
		return fmt.Errorf("stopped: %w", err)
	}
	return nil
}

func (l *Loop) givesUp(err error) bool {
	if errors.Is(err, ErrConflict) {
		l.failing = time.Time{}
		return false
	}
	if l.failing.IsZero() {
		l.failing = time.Now()
	}
	return l.policy.GiveUp != nil && l.policy.GiveUp(err, time.Since(l.failing))
}

func (l *Loop) report(err error) {
	const usualConflicts = 20
	if l.policy.Watch != nil {
		l.policy.Watch(l, err)
	}
	switch {
	case IsRefusal(err):
		l.refusal = Gist(err)
		if !l.policy.Refusals.Due(l.refusal) {
			return
		}
		l.policy.Log.Error(err.Error() + ". Nothing is lost: the output waits, and goes on by itself once this is mended")
	case time.Since(l.logged) > reminder && (!errors.Is(err, ErrConflict) || l.attempts > usualConflicts):
		l.policy.Log.Warn("Trying again after: " + err.Error())
	default:
		return
	}
	l.logged = time.Now()
}

// End closes the run with its outcome.
func (l *Loop) End(err error) {
	if l.attempts > 0 && l.policy.Watch != nil {
		l.policy.Watch(l, nil)
	}
	if err == nil && l.refusal != "" {
		l.policy.Refusals.forget(l.refusal)
	}
	if err == nil && !l.logged.IsZero() {
		l.policy.Log.Info(fmt.Sprintf("Recovered after %d failed attempts", l.attempts))
	}
}
