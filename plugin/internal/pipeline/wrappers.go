package pipeline

import (
	"regexp"
	"slices"
	"strings"
)

// mayFail reports whether an output can turn a message down while the machine itself is sound.
func mayFail(c Component) bool {
	return !slices.Contains([]string{OutputName, "retry", "drop", "file", "stdout"}, c.Name)
}

// pattern returns a broker's pattern. A broker of one output is that output, and has none.
func pattern(c Component) string {
	outputs, _ := c.field("outputs").([]any)
	if c.Name != "broker" || len(outputs) < 2 && !copied(c) {
		return ""
	}
	if name, ok := c.field("pattern").(string); ok {
		return name
	}
	return "fan_out"
}

func copied(broker Component) bool {
	copies, _ := broker.field("copies").(int)
	return copies > 1
}

// sharesOut reports whether a broker gives each of its outputs only some of the messages.
func sharesOut(c Component) bool {
	return pattern(c) == "round_robin" || pattern(c) == "greedy" || c.Name == "broker" && copied(c)
}

func failsFast(c Component) bool { return strings.HasSuffix(pattern(c), "fail_fast") }

// resends reports whether an output itself sends a batch again when the output within it fails.
func resends(c Component) bool {
	fansOut := strings.HasPrefix(pattern(c), "fan_out") && !failsFast(c)
	return fansOut || c.Name == "retry" || c.Name == "switch" && c.field("retry_until_success") == true
}

// failsInPart reports whether an output fails a batch that one of the outputs within it has stored, when another fails.
func failsInPart(c Component) bool {
	cases, _ := c.field("cases").([]any)
	return failsFast(c) || c.Name == "switch" && len(cases) > 1 && !resends(c)
}

// bySource matches a check that reads no more than where a message comes from, so that all changes to a key pass or
// fail it alike. It allows that metadata, literals, operators and the calls of methods.
var bySource = regexp.MustCompile(strings.ReplaceAll(
	`^(?:@KEY\b|meta(?:data)?\("KEY"\)|"(?:[^"\\]|\\.)*"|\.\w+\(|\d|true|false|null|[^\w@"])*$`, "KEY", "(?:database|table|kafka_topic|kafka_partition)"))

// splitsKeys reports whether a `switch` can send two changes to one key different ways.
func splitsKeys(c Component) bool {
	cases, _ := c.field("cases").([]any)
	return c.Name == "switch" && slices.ContainsFunc(cases, func(one any) bool {
		check, _ := Component{config: one}.field("check").(string)
		return !bySource.MatchString(check)
	})
}
