// Package weedtest starts SeaweedFS, an S3 server with an Iceberg REST catalog, on loopback.
package weedtest

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// The server's one account and its buckets.
const (
	KeyID  = "weed"
	Secret = "weed-secret"

	// TableBucket belongs to the REST catalog, and is the prefix of its paths.
	TableBucket = "lake"
	// Bucket is a plain one.
	Bucket = "files"
)

// Server is a running SeaweedFS.
type Server struct {
	S3URL string
	// DirectCatalogURL is the REST catalog. CatalogURL passes it one request at a time, as other engines need.
	DirectCatalogURL, CatalogURL string

	weed, dir string
	args      []string
	process   *rig.Process
}

// Start runs a server until the test ends. It has the plain buckets named, beside Bucket.
func Start(t testing.TB, moreBuckets ...string) *Server {
	t.Helper()
	weed, dir := rig.Program(t, "seaweedfs", "weed"), t.TempDir()
	args := []string{
		"-logdir=" + dir, "mini", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-webdav=false", "-admin.ui=false",
		"-master.telemetry=false", "-master.volumeSizeLimitMB=256",
	}
	ports := map[string]int{}
	for _, flag := range strings.Fields("master.port master.port.grpc filer.port filer.port.grpc volume.port volume.port.grpc " +
		"s3.port s3.port.grpc s3.port.iceberg admin.port admin.port.grpc") {
		ports[flag] = rig.FreePort(t)
		args = append(args, fmt.Sprintf("-%s=%d", flag, ports[flag]))
	}
	s := &Server{weed: weed, dir: dir, args: args, S3URL: fmt.Sprint("http://127.0.0.1:", ports["s3.port"])}
	s.run(t)

	shell := exec.CommandContext(t.Context(), weed, "-logdir="+dir, "shell", fmt.Sprintf("-master=127.0.0.1:%d.%d", ports["master.port"], ports["master.port.grpc"]))
	shell.Dir = dir
	commands := []string{"s3tables.bucket -create -account 000000000000 -name " + TableBucket}
	for _, bucket := range append(moreBuckets, Bucket) {
		commands = append(commands, "s3.bucket.create -name "+bucket)
	}
	shell.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	out, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", out)
	s.DirectCatalogURL = fmt.Sprint("http://127.0.0.1:", ports["s3.port.iceberg"])
	s.CatalogURL = inTurn(t, ports["s3.port.iceberg"])
	return s
}

// Restart shuts the server down cleanly, and starts it again on the same files and ports.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	require.NoError(t, s.process.Terminate(rig.Patience), "stop SeaweedFS:\n%s", s.process.Tail(40))
	s.run(t)
}

func (s *Server) run(t testing.TB) {
	t.Helper()
	cmd := exec.Command(s.weed, s.args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "AWS_ACCESS_KEY_ID="+KeyID, "AWS_SECRET_ACCESS_KEY="+Secret)
	process, err := rig.Spawn(cmd)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	process.WaitServing(t, "SeaweedFS", func() bool { return strings.Contains(process.Log(), "running and ready") })
	s.process = process
}

// inTurn passes requests to the catalog one at a time. SeaweedFS 4.18 checks a commit's requirements and applies it
// in two steps, so of two commits that overlap, both can succeed and one be lost. Only dlc-connect locks against that.
func inTurn(t testing.TB, port int) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", port)})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	var turn sync.Mutex
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		turn.Lock()
		defer turn.Unlock()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), rig.Patience)
		defer cancel()
		proxy.ServeHTTP(w, r.WithContext(ctx))
	}))
	t.Cleanup(front.Close)
	return front.URL
}
