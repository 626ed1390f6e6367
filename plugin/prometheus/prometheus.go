// Package prometheus registers a metrics exporter of that name, which Benthos then takes as its default.
// The plugin package leaves it out, because other builds of Benthos have an exporter of the same name.
package prometheus

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redpanda-data/benthos/v4/public/service"
)

func init() {
	spec := service.NewConfigSpec().Stable().
		Summary("Serves metrics at `/metrics` for Prometheus to scrape, with those of the Go runtime and the process.").
		Description("A timer is a histogram in seconds, and a name that ends in `_ns` ends in `_seconds` instead.")
	service.MustRegisterMetricsExporter("prometheus", spec, func(_ *service.ParsedConfig, log *service.Logger) (service.MetricsExporter, error) {
		return newExporter(log), nil
	})
}

// buckets reach from a processor's millisecond to a commit that is held up for minutes.
var buckets = []float64{0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300}

type exporter struct {
	log *service.Logger
	// vectors holds a prometheus.Collector for each kind, name and set of label names.
	vectors sync.Map
	handler http.Handler
}

func newExporter(log *service.Logger) *exporter {
	e := &exporter{log: log}
	registry := prometheus.NewRegistry()
	registry.MustRegister(e, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	e.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, ErrorLog: e})
	return e
}

// Describe sends nothing, which makes the collector unchecked: Benthos may use one name with different labels.
func (e *exporter) Describe(chan<- *prometheus.Desc) {}

func (e *exporter) Collect(out chan<- prometheus.Metric) {
	for _, vector := range e.vectors.Range {
		vector.(prometheus.Collector).Collect(out)
	}
}

// Println reports the metrics that a scrape had to leave out.
func (e *exporter) Println(args ...any) { e.log.Warn(strings.TrimSpace(fmt.Sprintln(args...))) }

// HandlerFunc is how Benthos finds the endpoint.
func (e *exporter) HandlerFunc() http.HandlerFunc { return e.handler.ServeHTTP }

func (e *exporter) Close(context.Context) error { return nil }

// shared returns the first vector that was offered under these names.
func shared[V prometheus.Collector](e *exporter, name string, labels []string, vector V) V {
	first, _ := e.vectors.LoadOrStore(fmt.Sprintf("%T %q %q", vector, name, labels), vector)
	return first.(V)
}

// printable keeps a label taken from a message from making the client library panic.
func printable(values []string) []string {
	valid := make([]string, len(values))
	for i, value := range values {
		valid[i] = strings.ToValidUTF8(value, "\uFFFD")
	}
	return valid
}

func (e *exporter) NewCounterCtor(name string, labels ...string) service.MetricsExporterCounterCtor {
	vector := shared(e, name, labels, prometheus.NewCounterVec(prometheus.CounterOpts{Name: name}, labels))
	return func(values ...string) service.MetricsExporterCounter {
		return counter{vector.WithLabelValues(printable(values)...)}
	}
}

func (e *exporter) NewGaugeCtor(name string, labels ...string) service.MetricsExporterGaugeCtor {
	vector := shared(e, name, labels, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name}, labels))
	return func(values ...string) service.MetricsExporterGauge {
		return gauge{vector.WithLabelValues(printable(values)...)}
	}
}

func (e *exporter) NewTimerCtor(name string, labels ...string) service.MetricsExporterTimerCtor {
	if stem, ok := strings.CutSuffix(name, "_ns"); ok {
		name = stem + "_seconds"
	}
	// The library panics on a histogram with a label that it needs for the buckets.
	names := make([]string, len(labels))
	for i, label := range labels {
		names[i] = label
		if label == "le" {
			names[i] = "exported_le"
		}
	}
	vector := shared(e, name, names, prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Buckets: buckets}, names))
	return func(values ...string) service.MetricsExporterTimer {
		return timer{vector.WithLabelValues(printable(values)...)}
	}
}

type counter struct{ metric prometheus.Counter }

func (c counter) Incr(n int64)          { c.IncrFloat64(float64(n)) }
func (c counter) IncrFloat64(n float64) { c.metric.Add(max(n, 0)) }

type gauge struct{ metric prometheus.Gauge }

func (g gauge) Set(n int64)          { g.metric.Set(float64(n)) }
func (g gauge) SetFloat64(n float64) { g.metric.Set(n) }

type timer struct{ metric prometheus.Observer }

func (t timer) Timing(nanoseconds int64) { t.metric.Observe(time.Duration(nanoseconds).Seconds()) }
