package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dlc-iceberg/dlc-connect/internal/optimize"
)

// writeHealth prints a column for each state of a table.
func writeHealth(w io.Writer, heading string, states ...optimize.Health) {
	fmt.Fprintln(w, heading)
	line := func(label string, value func(optimize.Health) any) {
		fmt.Fprint(w, "  ", label)
		for _, h := range states {
			fmt.Fprint(w, "\t", value(h))
		}
		fmt.Fprintln(w)
	}
	line("data files", func(h optimize.Health) any { return h.DataFiles })
	line("small files", func(h optimize.Health) any { return h.SmallFiles })
	line("delete files", func(h optimize.Health) any { return h.DeleteFiles })
	line("deleted rows", func(h optimize.Health) any {
		share := fmt.Sprintf("%.1f%%", 100*h.DeletedShare)
		if h.EqualityDeletes > 0 {
			share += fmt.Sprintf(" and %d equality deletes", h.EqualityDeletes)
		}
		return share
	})
	line("size", func(h optimize.Health) any { return humanize.IBytes(uint64(h.Bytes)) })
	line("manifests", func(h optimize.Health) any { return h.Manifests })
	line("snapshots", func(h optimize.Health) any { return h.Snapshots })
	line("last optimized", func(h optimize.Health) any {
		when := "never"
		if !h.LastOptimized.IsZero() {
			when = h.LastOptimized.Format(time.RFC3339)
		}
		if h.DLCOptimizer {
			when += "; DLC's optimizer is on"
		}
		return when
	})
}
