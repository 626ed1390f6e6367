package rig

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Pipeline is a `dlc-connect run` process. It is killed when the test ends, and the end of its log is
// printed if the test failed.
type Pipeline struct {
	*Process
	// Config is the path of the pipeline's YAML, for Scan and Command.
	Config string
	// Stdin feeds a `stdin` input; closing it ends that input.
	Stdin io.WriteCloser

	t testing.TB
}

var httpSection = regexp.MustCompile(`(?m)^http:`)

// Config writes a pipeline's YAML to a file and returns its path. Unless the text has an http section,
// Benthos's own server, which by default listens on every interface, is turned off.
func Config(t testing.TB, yaml string) string {
	t.Helper()
	if !httpSection.MatchString(yaml) {
		yaml += "\nhttp: {enabled: false}\n"
	}
	return WriteFile(t, "pipeline.yaml", yaml)
}

// Start runs the pipeline that yaml describes, with env ("NAME=value") added to its environment.
func Start(t testing.TB, yaml string, env ...string) *Pipeline {
	t.Helper()
	return StartProgram(t, Binary(t), yaml, env...)
}

// StartProgram is Start for another build of Benthos.
func StartProgram(t testing.TB, program, yaml string, env ...string) *Pipeline {
	t.Helper()
	config := Config(t, yaml)
	p := StartCommand(t, exec.Command(program, "run", config), env...)
	p.Config = config
	if strings.Contains(yaml, "http: {address") {
		p.WaitLaunch()
	}
	return p
}

// StartCommand is Start for any command line that runs pipelines. It leaves Config empty.
func StartCommand(t testing.TB, cmd *exec.Cmd, env ...string) *Pipeline {
	t.Helper()
	cmd.Dir = t.TempDir()
	cmd.Env = append(environ(), env...)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	process, err := Spawn(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("log of pipeline %d:\n%s", process.Pid(), process.Tail(200))
		}
	})
	return &Pipeline{Process: process, Stdin: stdin, t: t}
}

// Run is Start and Wait, for a pipeline whose input ends.
func Run(t testing.TB, yaml string, env ...string) *Pipeline {
	t.Helper()
	p := Start(t, yaml, env...)
	p.Wait()
	return p
}

// Wait requires that the pipeline ends by itself with status 0.
func (p *Pipeline) Wait() {
	p.t.Helper()
	require.NoError(p.t, p.Await(Patience), "pipeline")
}

// Stop sends SIGTERM and requires that the pipeline ends with status 0.
func (p *Pipeline) Stop() {
	p.t.Helper()
	require.NoError(p.t, p.Terminate(Patience), "stop pipeline")
}

func environ() []string { return append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true") }
