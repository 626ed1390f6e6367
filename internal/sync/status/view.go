package status

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// View is how a pipeline stands, over all its processes. A table that several of them report is listed for each.
type View struct {
	Report
	// Running counts the processes. When it is 0, the report is their last and the lag has grown since.
	Running int
	// Reported is when a process last wrote. It is zero if none ever has.
	Reported time.Time
	// Waiting lists the requests that have yet to be carried out, without their keys.
	Waiting []Request
}

// View reads how the pipeline stands.
func (p Place) View(ctx context.Context) (View, error) {
	d, err := p.read(ctx)
	if err != nil {
		return View{}, fmt.Errorf("read the status of pipeline %q: %w", p.Pipeline, err)
	}
	return d.view(p.Pipeline, time.Now()), nil
}

func (d *document) view(pipeline string, now time.Time) View {
	v := View{Report: d.Left, Running: d.running(now), Waiting: d.waiting(pipeline)}
	v.Pipeline = pipeline
	for _, id := range slices.Sorted(maps.Keys(d.Processes)) {
		p := d.Processes[id]
		v.Sources = append(v.Sources, p.Sources...)
		v.Targets = append(v.Targets, p.Targets...)
		if p.Written.After(v.Reported) {
			v.Reported = p.Written
		}
		if p.Lag == nil || v.Running > 0 && !p.running(now) {
			continue
		}
		lag := *p.Lag
		if v.Running == 0 {
			lag += max(now.Sub(p.Written), 0)
		}
		if v.Lag == nil || lag > *v.Lag {
			v.Lag = &lag
		}
	}
	return v
}

func (d *document) running(now time.Time) (n int) {
	for _, p := range d.Processes {
		if p.running(now) {
			n++
		}
	}
	return n
}

func (d *document) waiting(pipeline string) (requests []Request) {
	for _, e := range d.Requests {
		if e.open() {
			requests = append(requests, e.request(pipeline))
		}
	}
	return requests
}
