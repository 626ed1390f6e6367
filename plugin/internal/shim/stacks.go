package shim

import (
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
)

// A stream that a program builds in Go, or that comes through the streams API, has no configuration that a plugin
// can read. The functions here look at what the process is running instead. They answer for all of its streams at once.
const (
	benthosInternal = "benthos/v4/internal/"
	// These are how the names of functions start in a profile, where a plus sign follows a whole name.
	inThreads = "pipeline.(*Pool)."
	inBuffer  = "component/buffer."
	inBuild   = "stream.New+"
	inReader  = "component/input.(*AsyncReader).loop"
	inRetries = "autoretry.(*List[...])."
)

// RunsThreads reports whether processors are running on several threads. Ask once a message has reached the output.
func RunsThreads() bool { return running(inThreads) }

// RunsBuffer reports whether a buffer is running. Ask once a message has been acknowledged.
func RunsBuffer() bool { return running(inBuffer) }

// BuildsStream reports whether Benthos is still constructing a stream's components.
func BuildsStream() bool { return running(inBuild) }

// InputsEnded reports whether the inputs have read all that they will, and wait only for acknowledgements.
// Such an input either closes, or waits for a message to send again with no read under way.
func InputsEnded() (ended bool) {
	for stack := range strings.SplitSeq(stacks(), "\n\n") {
		has := func(function string) bool { return strings.Contains(stack, function) }
		switch {
		case has(inReader+".func") && has("sync.(*WaitGroup).Wait+"), has(inRetries+"Shift+") && has("sync.(*Cond).Wait+"):
			ended = true
		case has(inReader + "+"), has(inRetries + "dispatchReader"), has(inRetries + "Shift.gowrap"):
			return false
		}
	}
	return ended
}

// running reports whether some goroutine is within a function of Benthos whose name starts as given.
func running(function string) bool { return strings.Contains(stacks(), benthosInternal+function) }

// stacks returns each stack that some goroutine has, with an empty line after it.
func stacks() string {
	var text strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&text, 1) // A Builder takes every write.
	return text.String()
}

// VerifyStacks fails if this Benthos lacks a function that is looked for here, since the answer would then always be no.
var VerifyStacks = sync.OnceValue(func() error { return verifyLinked(inThreads, inBuffer, inBuild) })

// verifyLinked steps back through the program's functions. The linker puts a package after those that it imports,
// so Benthos lies between this package and the runtime.
func verifyLinked(functions ...string) error {
	pc, _, _, _ := runtime.Caller(0)
	// The walk ends early, with no verdict, at a gap in the program's text.
	for f := runtime.FuncForPC(pc); f != nil && len(functions) > 0; f = runtime.FuncForPC(f.Entry() - 1) {
		name := runtime.FuncForPC(f.Entry()).Name()
		if name == "runtime.main" {
			return unsupported("no function's name starts with " + functions[0])
		}
		if _, internal, ok := strings.Cut(name, benthosInternal); ok {
			functions = slices.DeleteFunc(functions, func(wanted string) bool { return strings.HasPrefix(internal+"+", wanted) })
		}
	}
	return nil
}
