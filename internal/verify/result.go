package verify

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Status is the verdict on one table.
type Status string

// The verdicts.
const (
	Equal     Status = "equal"
	Different Status = "different"
	// Lagging says that rows differ, but that the pipeline has yet to store changes which may explain it.
	Lagging Status = "lagging"
	// Failed says that the table could not be compared.
	Failed Status = "failed"
)

// Result is what was found in one table.
type Result struct {
	Table      string   `json:"table"`
	Sources    []string `json:"sources"`
	Status     Status   `json:"status"`
	SourceRows int64    `json:"source_rows"`
	LakeRows   int64    `json:"lake_rows"`
	// Missing, Extra and Changed count the keys with each kind of difference, or the rows in a table with no key.
	Missing int64 `json:"missing"`
	Extra   int64 `json:"extra"`
	Changed int64 `json:"changed"`
	// Unstorable counts the keys whose row in the source has a value that the table cannot hold.
	Unstorable int64 `json:"unstorable"`
	// Busy counts the keys that changed in the source at every look, and so were not compared.
	Busy int64 `json:"busy"`
	// Unconfirmed counts further keys that differed in the first pass. They were not looked at again, since
	// the verdict was known.
	Unconfirmed int64 `json:"unconfirmed"`
	// Repaired counts the keys that differed and that a repair has mended. The other counts leave them out.
	Repaired int64 `json:"repaired"`
	// NotRepaired says why a repair has left differences.
	NotRepaired string `json:"not_repaired,omitempty"`
	// NotCompared names the columns, of either side, of which the status says nothing.
	NotCompared []string `json:"not_compared,omitempty"`
	// Problems concern the table as a whole.
	Problems []string     `json:"problems,omitempty"`
	Examples []Difference `json:"examples,omitempty"`
}

func (r Result) differences() int64 { return r.Missing + r.Extra + r.Changed + r.Unstorable }

// Kind is how the lake's rows for a key differ from the source's.
type Kind string

// The kinds of difference. Extra includes a row that is stored more often than the source has it.
const (
	Missing    Kind = "missing"
	Extra      Kind = "extra"
	Changed    Kind = "changed"
	Unstorable Kind = "unstorable"
)

// Difference is one key that differs.
type Difference struct {
	Kind Kind `json:"kind"`
	// Key is a JSON object of the key's columns, or of all columns in a table with no key.
	Key json.RawMessage `json:"key"`
	// SourceRows and LakeRows count the rows that have the key.
	SourceRows int `json:"source_rows"`
	LakeRows   int `json:"lake_rows"`
	// Columns is set for Changed.
	Columns []Values `json:"columns,omitempty"`
	// Reason is set for Unstorable.
	Reason string `json:"reason,omitempty"`
}

// Values is a column's two values, in canonical JSON.
type Values struct {
	Name   string          `json:"name"`
	Source json.RawMessage `json:"source"`
	Lake   json.RawMessage `json:"lake"`
}

// String describes the difference in one line of bounded length for each column.
func (d Difference) String() string {
	key := excerpt(d.Key, 0, 200)
	switch {
	case d.Kind == Unstorable && d.LakeRows > 0:
		return key + ": the lake has an older row, and the source's cannot be stored: " + d.Reason
	case d.Kind == Unstorable:
		return key + ": the source's row cannot be stored: " + d.Reason
	case d.Columns != nil:
		lines := make([]string, len(d.Columns))
		for i, v := range d.Columns {
			same := 0
			for same < min(len(v.Source), len(v.Lake)) && v.Source[same] == v.Lake[same] {
				same++
			}
			lines[i] = fmt.Sprintf("%s %s: source %s, lake %s", key, v.Name, excerpt(v.Source, same, 80), excerpt(v.Lake, same, 80))
		}
		return strings.Join(lines, "\n")
	case d.LakeRows == 0:
		return key + ": missing from the lake"
	case d.SourceRows == 0:
		return key + ": only in the lake"
	default:
		return fmt.Sprintf("%s: %d in the source, %d in the lake", key, d.SourceRows, d.LakeRows)
	}
}

// excerpt returns about width bytes of a value, which include the one at the offset.
func excerpt(value []byte, at, width int) string {
	start := 0
	if len(value) > width {
		start = max(0, at-width/2)
	}
	end := min(len(value), start+width)
	for start > 0 && !utf8.RuneStart(value[start]) {
		start--
	}
	for end < len(value) && !utf8.RuneStart(value[end]) {
		end++
	}
	text := string(value[start:end])
	if start > 0 {
		text = "…" + text
	}
	if end < len(value) {
		text += "…"
	}
	return text
}
