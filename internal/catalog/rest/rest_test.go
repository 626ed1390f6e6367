package rest_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
)

var orders = lake.Name{Namespace: "eu.shop", Table: "my orders+"}

const ordersPath = "/v1/main/namespaces/eu%1Fshop/tables/my%20orders%2B"

type object = map[string]any

// server is a catalog with one table and one view. It turns down the requests that admit does not accept.
type server struct {
	*http.ServeMux
	config      catalog.Config
	tableConfig func() object
}

func reply(w http.ResponseWriter, body object) { _ = json.NewEncoder(w).Encode(body) }

func start(t *testing.T, admit func(*http.Request) bool) *server {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	redirect := iceberg.Properties{"s3.endpoint": "http://127.0.0.1:1"} // A table's own properties must have no say.
	meta, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "s3://"+dlctest.Bucket+"/orders", redirect)
	require.NoError(t, err)
	s := &server{ServeMux: http.NewServeMux(), tableConfig: func() object { return object{} }}
	s.HandleFunc("GET /v1/config", func(w http.ResponseWriter, r *http.Request) {
		reply(w, object{"overrides": object{"prefix": r.FormValue("warehouse")}})
	})
	s.HandleFunc("GET "+ordersPath, func(w http.ResponseWriter, _ *http.Request) {
		body := s.tableConfig()
		body["metadata"] = meta
		reply(w, body)
	})
	s.HandleFunc("GET /v1/main/namespaces/shop/views/report", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, object{"metadata": object{}})
	})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/oauth/tokens" && admit != nil && !admit(r) {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		s.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	s.config = catalog.Config{Type: catalog.REST, URL: front.URL, Warehouse: "main"}
	return s
}

func (s *server) load(t *testing.T) (lake.Catalog, *lake.Table) {
	t.Helper()
	cat, err := catalog.Open(t.Context(), s.config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cat.Close()) })
	loaded, err := cat.Load(t.Context(), orders)
	require.NoError(t, err)
	return cat, loaded
}

func (s *server) requireRefused(t *testing.T, remedy string) {
	t.Helper()
	_, err := catalog.Open(t.Context(), s.config)
	require.ErrorContains(t, err, remedy)
	require.True(t, fault.IsRefusal(err))
	require.NotContains(t, err.Error(), "s3cret")
}

func TestBearerTokenAndHeaders(t *testing.T) {
	s := start(t, func(r *http.Request) bool {
		return r.Header.Get("Authorization") == "Bearer s3cret" && r.Header.Get("X-Tenant") == "7"
	})
	s.config.Auth.Bearer, s.config.Properties = "s3cret\r\n", map[string]string{"header.X-Tenant": "7"}
	cat, _ := s.load(t)
	_, err := cat.Load(t.Context(), lake.Name{Namespace: "shop", Table: "report"})
	require.ErrorContains(t, err, "is a view")

	s.config.Auth.Bearer = "old-s3cret"
	s.requireRefused(t, "check catalog.auth")
}

func TestOAuth2TokenIsKeptUntilItIsTurnedDown(t *testing.T) {
	var issued, revoked atomic.Int32
	s := start(t, func(r *http.Request) bool {
		return r.Header.Get("Authorization") == fmt.Sprint("Bearer token", revoked.Load()+1)
	})
	s.HandleFunc("POST /v1/oauth/tokens", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("client_id") != "me" || r.FormValue("client_secret") != "s3cret" || r.FormValue("scope") != "catalog" {
			w.WriteHeader(http.StatusUnauthorized)
			reply(w, object{"error": "invalid_client"})
			return
		}
		reply(w, object{"access_token": fmt.Sprint("token", issued.Add(1)), "token_type": "bearer", "expires_in": 3600})
	})
	s.config.Auth = catalog.Auth{ClientID: "me", ClientSecret: "s3cret"}
	cat, _ := s.load(t)
	require.EqualValues(t, 1, issued.Load())
	revoked.Add(1)
	_, err := cat.Load(t.Context(), orders)
	require.NoError(t, err)
	require.EqualValues(t, 2, issued.Load())

	s.config.Auth.ClientSecret = "old-s3cret"
	s.requireRefused(t, "invalid_client: check catalog.auth.oauth2")
}

func TestSigV4CoversTheRequestAsItArrives(t *testing.T) {
	s := start(t, func(r *http.Request) bool {
		at, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
		again := r.Clone(r.Context())
		keys := aws.Credentials{AccessKeyID: "id", SecretAccessKey: "s3cret"}
		err := v4.NewSigner().SignHTTP(r.Context(), keys, again, r.Header.Get("X-Amz-Content-Sha256"), "glue", "eu-west-1", at)
		return err == nil && again.Header.Get("Authorization") == r.Header.Get("Authorization")
	})
	s.config.Auth, s.config.Region = catalog.Auth{SigV4: true, SigV4Service: "glue"}, "eu-west-1"
	s.config.Credentials = catalog.Credentials{ID: "id", Secret: "s3cret"}
	s.load(t)

	s.config.Credentials.Secret = "old-s3cret"
	s.requireRefused(t, "check catalog.auth")
}

func TestVendedKeysAreUsedAndRenewed(t *testing.T) {
	for _, field := range []string{"config", "storage-credentials"} {
		t.Run(field, func(t *testing.T) {
			cos := dlctest.Start(t, dlctest.Behaviour{})
			s := start(t, func(r *http.Request) bool { return r.Header.Get("X-Iceberg-Access-Delegation") == "vended-credentials" })
			s.tableConfig = func() object {
				k := cos.TemporaryKeys()
				vended := object{
					"s3.endpoint": cos.StorageURL, "client.region": dlctest.Region,
					"s3.access-key-id": k.ID, "s3.secret-access-key": k.Secret, "s3.session-token": k.Token,
				}
				if field == "config" {
					return object{field: vended}
				}
				return object{field: []object{{"prefix": "s3://" + dlctest.Bucket, "config": vended}, {"prefix": "s3://", "config": object{}}}}
			}
			_, loaded := s.load(t)
			uri := lake.Join(loaded.Metadata.Location(), "file")
			require.NoError(t, loaded.Store.Put(t.Context(), uri, []byte("rows")))
			cos.Advance(dlctest.TokenLifetime + time.Second)
			data, err := loaded.Store.Get(t.Context(), uri)
			require.NoError(t, err)
			require.Equal(t, "rows", string(data))
		})
	}
}

func TestACommitIsSentAgainOnlyIfItWasTurnedAway(t *testing.T) {
	for status, want := range map[int]struct {
		sends             int32
		conflict, refusal bool
	}{
		http.StatusTooManyRequests: {sends: 2, conflict: true},
		http.StatusConflict:        {sends: 1, conflict: true},
		http.StatusBadGateway:      {sends: 1},
		http.StatusForbidden:       {sends: 1, refusal: true},
	} {
		s := start(t, nil)
		var sends atomic.Int32
		s.HandleFunc("POST "+ordersPath, func(w http.ResponseWriter, _ *http.Request) {
			if sends.Add(1) == 1 {
				w.WriteHeader(status)
			} else {
				w.WriteHeader(http.StatusConflict)
			}
		})
		cat, base := s.load(t)
		_, err := cat.Commit(t.Context(), base, nil, nil)
		require.Error(t, err)
		require.Equal(t, want.sends, sends.Load(), status)
		require.Equal(t, want.conflict, strings.Contains(err.Error(), fault.ErrConflict.Error()), status)
		require.Equal(t, want.refusal, fault.IsRefusal(err), status)
	}
}

func TestListingFollowsPagesAndNestedNamespaces(t *testing.T) {
	s := start(t, nil)
	s.HandleFunc("GET /v1/main/namespaces", func(w http.ResponseWriter, r *http.Request) {
		reply(w, object{"namespaces": map[string][][]string{"": {{"eu"}}, "eu": {{"eu", "shop"}}}[r.FormValue("parent")]})
	})
	s.HandleFunc("GET /v1/main/namespaces/eu%1Fshop/tables", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("pageToken") == "" {
			reply(w, object{"identifiers": []object{{"name": "b"}}, "next-page-token": "2"})
		} else {
			reply(w, object{"identifiers": []object{{"name": "a"}}})
		}
	})
	cat, _ := s.load(t)
	names, err := cat.List(t.Context(), "")
	require.NoError(t, err)
	require.Equal(t, []lake.Name{{Namespace: "eu.shop", Table: "a"}, {Namespace: "eu.shop", Table: "b"}}, names)
}
