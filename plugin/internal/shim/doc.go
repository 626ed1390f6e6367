// Package shim holds the workarounds for what Benthos's public API lacks, one to a file. Each file's test runs real
// Benthos and pins what the workaround assumes. The list says what happens at run time if a newer Benthos breaks one.
//
//   - ticket.go starts writes in order, from a processor in the output's batch policy. A batch that loses its ticket
//     fails with the remedy.
//   - gather.go starts a batch before its period is up, when its rows are waited for. It asks stacks.go whether the
//     input has ended. At worst a last batch waits for the period.
//   - ready.go makes /ready fail while a write is blocked, by saying that the output is not connected. If the batch is
//     not offered again, an error is logged and the exit status is 1.
//   - connect.go keeps Benthos from logging one refusal every second. At worst the log grows.
//   - origin.go carries a pointer to a row's origin in its metadata and its context. Verify refuses a Benthos that
//     does not copy it, and the output stops at a message that has lost it.
//   - body.go notices a structured message that Benthos cannot spell as JSON.
//   - place.go reads a component's stream and path by reflection. Verify refuses a Benthos that has moved them.
//   - router.go reads the HTTP router by reflection. Without it cli.Run warns, and refuses to serve the streams API.
//   - stacks.go looks for threads and buffers in the goroutine profile. VerifyStacks refuses a Benthos that has renamed
//     the functions that it looks for.
//   - exit.go gives the process a failing exit status when an input gives up.
//   - shutdown.go gives Close a deadline.
//
// A few more stand beside the only code that needs them:
//
//   - Benthos shows a plugin only its own fields. So pipeline/commandline.go reads the command line as Benthos does, and
//     pipeline/load.go has the stream builder fill in environment variables. A pipeline that cannot be found this way
//     counts as unseen, and the components take the safe way.
//   - output/lint.go reaches Go from a lint rule, which can only be Bloblang.
//   - cli/echo.go captures what Benthos prints, cli/env.go reads its dotenv files again, and cli/http.go and
//     cli/pipelines.go filter its HTTP endpoints.
package shim

import (
	"errors"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Verify is called as a component is constructed. It fails if this Benthos would make the component go wrong unseen.
func Verify(res *service.Resources) error { return errors.Join(verifyPlace(res), verifyOrigin()) }

func unsupported(problem string) error {
	return fmt.Errorf("dlc-connect does not work with this version of Benthos, in which %s: build with the version in its go.mod", problem)
}
