package rest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Auth is how a catalog knows its client. At most one of the three ways is set.
type Auth struct {
	Bearer string

	ClientID, ClientSecret string
	TokenURL, Scope        string

	SigV4        bool
	SigV4Service string
}

// authenticator proves who sends a request.
type authenticator interface {
	sign(r *http.Request, body []byte) error
	// forget drops what was cached, after the server has turned it down.
	forget()
}

func newAuthenticator(o Options, client *http.Client) (authenticator, error) {
	switch a := o.Auth; {
	case a.SigV4 && o.Region == "":
		return nil, fault.Refuse("aws_sigv4 needs catalog.region")
	case a.SigV4:
		return sigV4{o}, nil
	case a.ClientSecret != "":
		return &clientCredentials{client: client, config: clientcredentials.Config{
			ClientID: a.ClientID, ClientSecret: a.ClientSecret, Scopes: []string{cmp.Or(a.Scope, "catalog")},
			TokenURL: cmp.Or(a.TokenURL, lake.Join(o.URL, "v1/oauth/tokens")), AuthStyle: oauth2.AuthStyleInParams,
		}}, nil
	default:
		return bearer(strings.TrimSpace(a.Bearer)), nil
	}
}

type bearer string

func (b bearer) sign(r *http.Request, _ []byte) error {
	if b != "" {
		r.Header.Set("Authorization", "Bearer "+string(b))
	}
	return nil
}

func (bearer) forget() {}

type clientCredentials struct {
	config clientcredentials.Config
	client *http.Client

	mu    sync.Mutex
	token *oauth2.Token
}

func (c *clientCredentials) sign(r *http.Request, _ []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.token.Valid() {
		token, err := c.config.Token(context.WithValue(r.Context(), oauth2.HTTPClient, c.client))
		if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok && !transientStatus(e.Response.StatusCode) {
			return fault.Refuse("get OAuth2 token: HTTP %d %s: check catalog.auth.oauth2", e.Response.StatusCode, e.ErrorCode)
		}
		if err != nil {
			return fmt.Errorf("get OAuth2 token: %w", err)
		}
		c.token = token
	}
	c.token.SetAuthHeader(r)
	return nil
}

func (c *clientCredentials) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.token = nil
}

type sigV4 struct{ Options }

func (s sigV4) sign(r *http.Request, body []byte) error {
	k, err := s.Keys.Retrieve(r.Context())
	if err != nil {
		return err
	}
	sum := sha256.Sum256(body)
	hash := hex.EncodeToString(sum[:])
	r.Header.Set("X-Amz-Content-Sha256", hash)
	return v4.NewSigner().SignHTTP(r.Context(), k, r, hash, cmp.Or(s.Auth.SigV4Service, "execute-api"), s.Region, time.Now())
}

func (s sigV4) forget() { s.Keys.Invalidate() }
