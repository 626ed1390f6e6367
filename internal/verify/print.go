package verify

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"
)

// Print writes a line for each table, and below it what differs.
func Print(w io.Writer, results []Result) {
	var statusWidth, nameWidth int
	for _, r := range results {
		statusWidth = max(statusWidth, len(r.Status))
		nameWidth = max(nameWidth, utf8.RuneCountInString(r.Table))
	}
	for _, r := range results {
		fmt.Fprintf(w, "%-*s  %-*s  %s\n", statusWidth, r.Status, nameWidth, r.Table, r.summary())
		details := r.Problems
		for _, d := range r.Examples {
			details = append(details, d.String())
		}
		if r.NotRepaired != "" {
			details = append(details, "not repaired: "+r.NotRepaired)
		}
		for _, detail := range details {
			fmt.Fprintf(w, "    %s\n", strings.ReplaceAll(detail, "\n", "\n    "))
		}
	}
}

func (r Result) summary() string {
	rows := english.Plural(int(r.SourceRows), "row", "")
	text := fmt.Sprintf("%s in the source, %d in the lake", rows, r.LakeRows)
	switch {
	case r.Status == Failed || r.Problems != nil && r.SourceRows+r.LakeRows == 0:
		return "not compared"
	case r.Status == Equal:
		text = rows
	}
	separator := ": "
	for _, count := range []struct {
		n    int64
		kind string
	}{
		{r.Repaired, "repaired"}, {r.Missing, "missing"}, {r.Extra, "extra"}, {r.Changed, "changed"},
		{r.Unstorable, "unstorable"}, {r.Busy, "busy"}, {r.Unconfirmed, "unconfirmed"},
	} {
		if count.n > 0 {
			text += fmt.Sprintf("%s%d %s", separator, count.n, count.kind)
			separator = ", "
		}
	}
	if r.NotCompared != nil {
		text += "; not compared: " + strings.Join(r.NotCompared, ", ")
	}
	return text
}
