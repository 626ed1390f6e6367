package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
)

// client makes the protocol's requests.
type client struct {
	http    *http.Client
	auth    authenticator
	header  http.Header
	timeout time.Duration
}

// statusError is a reply other than success.
type statusError struct {
	status int
	// kind is the name of the server's exception, if it gave one.
	kind    string
	message string
}

func (e *statusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.status, e.message) }

func statusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status
	}
	return 0
}

// rejectedFor reports whether the server called a request bad, in words that name the subject.
func rejectedFor(err error, subject string) bool {
	e, ok := errors.AsType[*statusError](err)
	return ok && e.status == http.StatusBadRequest && strings.Contains(strings.ToLower(e.message), subject)
}

func transientStatus(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

func (c *client) get(ctx context.Context, url string, reply any) error {
	return remote.Retry(ctx, c.timeout, func(ctx context.Context) error {
		return c.call(ctx, http.MethodGet, url, nil, reply)
	})
}

func (c *client) post(ctx context.Context, url string, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return fmt.Errorf("encode request: %w", err)
	}
	return c.change(ctx, http.MethodPost, url, body, reply)
}

// change repeats a request only when it is known to have had no effect.
func (c *client) change(ctx context.Context, method, url string, body []byte, reply any) error {
	turnedAway := func(err error) bool { return remote.Unsent(err) || statusOf(err) == http.StatusTooManyRequests }
	return remote.RetryIf(ctx, turnedAway, remote.Within(c.timeout, func(ctx context.Context) error {
		return c.call(ctx, method, url, body, reply)
	}))
}

// statusTokenExpired is the protocol's AuthenticationTimeoutResponse.
const statusTokenExpired = 419

// call returns a Refusal for any 4xx reply that waiting does not mend. Callers look at 404 and 409 first.
func (c *client) call(ctx context.Context, method, url string, body []byte, reply any) error {
	err := c.send(ctx, method, url, body, reply)
	if status := statusOf(err); status == http.StatusUnauthorized || status == statusTokenExpired {
		c.auth.forget()
		err = c.send(ctx, method, url, body, reply)
	}
	switch status := statusOf(err); {
	case status == 0, transientStatus(status):
		return err
	case status == http.StatusUnauthorized, status == statusTokenExpired:
		return fault.Refuse("%w: check catalog.auth", err)
	case status == http.StatusForbidden:
		return fault.Refuse("%w: grant this client the privilege in the catalog", err)
	}
	return &fault.Refusal{Err: err}
}

func (c *client) send(ctx context.Context, method, url string, body []byte, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = c.header.Clone()
	if err := c.auth.sign(request, body); err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return fmt.Errorf("read reply: %w", err)
	case response.StatusCode >= http.StatusMultipleChoices:
		var failure struct {
			Error struct{ Message, Type string }
		}
		_ = json.Unmarshal(data, &failure) // A proxy's reply is not JSON.
		message := cmp.Or(failure.Error.Message, fmt.Sprintf("%.200s", strings.TrimSpace(string(data))))
		return &statusError{status: response.StatusCode, kind: failure.Error.Type, message: message}
	case reply == nil:
		return nil
	}
	if err := json.Unmarshal(data, reply); err != nil {
		return fmt.Errorf("read reply: %w", err)
	}
	return nil
}
