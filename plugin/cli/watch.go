package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

const (
	redrawPeriod = 2 * time.Second
	barWidth     = 20
	// clearScreen moves the cursor to the top and erases what is below it.
	clearScreen = "\x1b[H\x1b[J"
)

// watch shows the status until it is interrupted. A terminal is redrawn; anything else gets one after another.
func (c *call) watch(ctx context.Context, s *site) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	for {
		var page bytes.Buffer
		frame := *c
		frame.out = terminal{&page}
		height := c.screenHeight()
		if height > 0 {
			page.WriteString(clearScreen)
		}
		if err := frame.draw(ctx, s, height); err != nil {
			// A catalog that cannot be reached may come back.
			_ = frame.print(map[string]string{"error": err.Error()}, func(w io.Writer) { fmt.Fprintln(w, err) }) // A buffer does not fail.
		}
		if ctx.Err() != nil {
			return nil
		}
		if _, err := page.WriteTo(c.flags.App.Writer); err != nil {
			return err
		}
		if fault.Sleep(ctx, redrawPeriod) != nil {
			return nil
		}
	}
}

// screenHeight is 0 unless people read the output on a terminal.
func (c *call) screenHeight() int {
	file, isFile := c.flags.App.Writer.(*os.File)
	if !isFile || c.json {
		return 0
	}
	_, height, _ := term.GetSize(int(file.Fd())) // It fails for what is no terminal.
	return max(height, 0)
}

func (c *call) draw(ctx context.Context, s *site, height int) error {
	o, err := c.standing(ctx, s)
	if err != nil {
		return err
	}
	l := layout{now: time.Now(), bars: true}
	if height > 0 {
		l.hidden = o.fit(height)
	}
	measure(ctx, o.Tables)
	return c.print(o, func(w io.Writer) {
		o.write(w, l)
		fmt.Fprintln(w)
	})
}

// fit keeps the tables that a screen has lines for, and returns how many it has left out.
func (o *standing) fit(height int) (hidden int) {
	const frameLines, parkedLines = 6, 5
	room := height - frameLines
	for _, p := range o.Pipelines {
		room -= 1 + len(p.Waiting)
	}
	for i, t := range o.Tables {
		room--
		if t.Reason != "" {
			room -= parkedLines
		}
		if room < 0 && i > 0 {
			hidden = len(o.Tables) - i
			o.Tables = o.Tables[:i]
			break
		}
	}
	return hidden
}

// A layout says how a standing is written for people.
type layout struct {
	now  time.Time
	bars bool
	// hidden counts the tables that were left out for lack of room.
	hidden int
}

func (o *standing) write(w io.Writer, l layout) {
	for _, p := range o.Pipelines {
		fmt.Fprintf(w, "Pipeline %s %s\n", plain(p.ID), l.liveness(p))
		for _, r := range p.Waiting {
			fmt.Fprintf(w, "  to do: %s %s\n", r.Request, plain(lake.Name(r.tableName).String()))
		}
	}
	if len(o.Tables) == 0 {
		return
	}
	fmt.Fprintln(w, "\nTABLE\tSTATE\tROWS\tLAG\tLAST COMMIT\tLOAD")
	for _, t := range o.Tables {
		fmt.Fprintln(w, strings.Join(l.cells(t), "\t"))
	}
	if l.hidden > 0 {
		fmt.Fprintf(w, "and %s more\n", humanize.Comma(int64(l.hidden)))
	}
	for _, t := range o.Tables {
		name := plain(lake.Name(t.tableName).String())
		if t.Reason != "" {
			fmt.Fprintf(w, "\n%s is parked: %s\n", name, plain(t.Reason))
		}
		if t.Mend != "" {
			fmt.Fprintf(w, "  mend the cause, or run: %s\n", t.Mend)
		}
		if t.Error != "" {
			fmt.Fprintf(w, "\n%s cannot be read: %s\n", name, plain(t.Error))
		}
	}
}

func (l layout) liveness(p pipelineStatus) string {
	switch {
	case p.Reported == nil:
		return "has not reported: it has never run, or its log says why it cannot"
	case p.Running:
		return "is running; it reported " + l.ago(*p.Reported)
	default:
		return "is NOT RUNNING; the states below are from " + l.ago(*p.Reported)
	}
}

func (l layout) cells(t *tableStatus) []string {
	rows, lag, lastCommit, load := humanize.Comma(t.Rows), "-", "-", "-"
	if t.RowsEstimated {
		rows = "~" + rows
	}
	if t.Error != "" {
		rows = "?"
	}
	if t.LagSeconds != nil {
		lag = span(*t.LagSeconds)
	}
	if t.LastCommit != nil {
		lastCommit = l.ago(*t.LastCommit)
	}
	if t.Load != nil {
		load = l.progress(t.Load)
	}
	return []string{plain(lake.Name(t.tableName).String()), string(t.State), rows, lag, lastCommit, load}
}

func (l layout) progress(load *loadStatus) string {
	if load.EstimatedRows <= 0 || load.EstimatedRows < load.Rows {
		return humanize.Comma(load.Rows) + " rows"
	}
	// The total is only an estimate, so a load that still runs is never shown as whole.
	percent := min(int(100*load.Rows/load.EstimatedRows), 99)
	text := fmt.Sprintf("%d%% of ~%s", percent, humanize.Comma(load.EstimatedRows))
	if l.bars {
		full := percent * barWidth / 100
		text = strings.Repeat("█", full) + strings.Repeat("░", barWidth-full) + " " + text
	}
	if load.SecondsLeft != nil {
		text += ", " + span(*load.SecondsLeft) + " left"
	}
	return text
}

func (l layout) ago(t time.Time) string {
	return max(l.now.Sub(t), 0).Round(time.Second).String() + " ago"
}

// span spells a number of seconds, in tenths if they are few.
func span(seconds float64) string {
	if seconds < 10 {
		return fmt.Sprintf("%.1fs", seconds)
	}
	return (time.Duration(seconds) * time.Second).String()
}
