// Package remote holds what every network client of the lake needs: connections and retries.
package remote

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// NewTransport returns a connection pool sized for parallel uploads. As RFC 6761 asks, names below
// localhost are the loopback address, so that a local S3 server works with buckets in the host name.
func NewTransport() *http.Transport {
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	return &http.Transport{
		Proxy: func(r *http.Request) (*url.URL, error) {
			if strings.HasSuffix(r.URL.Hostname(), ".localhost") {
				return nil, nil
			}
			return http.ProxyFromEnvironment(r)
		},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if _, port, ok := strings.Cut(address, ".localhost:"); ok {
				address = "localhost:" + port
			}
			return dialer.DialContext(ctx, network, address)
		},
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     30 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second,
		DisableCompression:  true,
	}
}

// ParseURL reads the http or https URL in a field. Its error does not quote the text, which may hold a password.
func ParseURL(field, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, fault.Refuse("%s must be a URL that starts with https:// or http://", field)
	}
	return u, nil
}

// Unsent reports whether a request failed before any of it could reach the server.
func Unsent(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && (op.Op == "dial" || op.Op == "proxyconnect")
}

// The retries of one request outlast a rate limit that is counted by the second. They are few because the output
// tries a whole write again, for as long as it takes.
const retries = 5

var retryPauses = fault.Backoff{Initial: 25 * time.Millisecond, Max: 1250 * time.Millisecond}

// Retry calls a request that is safe to repeat until it gets an answer, with a deadline on each try.
func Retry(ctx context.Context, timeout time.Duration, try func(context.Context) error) error {
	return RetryIf(ctx, Transient, Within(timeout, try))
}

// Within puts a deadline on each call of try.
func Within(timeout time.Duration, try func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return try(ctx)
	}
}

// RetryIf calls try again after the errors that again accepts.
func RetryIf(ctx context.Context, again func(error) bool, try func(context.Context) error) error {
	for failures := 0; ; failures++ {
		err := try(ctx)
		if err == nil || failures == retries || !again(err) {
			return err
		}
		// Each pause doubles twice, so that the first is short and yet a few of them span three seconds.
		if fault.Sleep(ctx, retryPauses.After(2*failures)) != nil {
			return err
		}
	}
}

// Transient reports whether an error may be gone at the next try, as opposed to being the server's answer.
func Transient(err error) bool {
	return !fault.IsRefusal(err) && !errors.Is(err, fs.ErrNotExist) &&
		!errors.Is(err, lake.ErrNoTable) && !errors.Is(err, lake.ErrExists) && !errors.Is(err, fault.ErrConflict)
}
