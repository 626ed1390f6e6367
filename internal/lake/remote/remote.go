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

	"github.com/cenkalti/backoff/v4"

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

// retries outlast a quota's second. They are few because the output tries a whole write again, for as long as it takes.
const retries = 5

// Retry calls a request that is safe to repeat until it gets an answer, with a deadline on each try.
func Retry(ctx context.Context, timeout time.Duration, try func(context.Context) error) error {
	return RetryIf(ctx, Passing, Within(timeout, try))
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
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(25*time.Millisecond), backoff.WithMultiplier(3))
	for left := retries; ; left-- {
		err := try(ctx)
		if err == nil || left == 0 || !again(err) || Sleep(ctx, waits.NextBackOff()) != nil {
			return err
		}
	}
}

// Passing reports whether an error may be gone at the next try, as opposed to being the server's answer.
func Passing(err error) bool {
	return !fault.IsRefusal(err) && !errors.Is(err, fs.ErrNotExist) &&
		!errors.Is(err, lake.ErrNoTable) && !errors.Is(err, lake.ErrExists) && !errors.Is(err, fault.ErrConflict)
}

// Sleep waits for d, or returns the cause of the context's end.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
