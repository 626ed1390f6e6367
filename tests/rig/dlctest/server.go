// Package dlctest is a mock of Tencent Cloud's DLC API and of COS, on loopback. It is strict where Tencent
// publishes the facts, and has a switch in Behaviour where it does not.
package dlctest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
)

// The one account that the mock knows, and its buckets.
const (
	Region    = "ap-guangzhou"
	SecretID  = "AKIDmock"
	SecretKey = "mock-secret-key"

	// Bucket is the account's own, for external tables.
	Bucket = "lake-1250000000"
	// ManagedBucket is DLC's, for native tables.
	ManagedBucket = "dlc0000-100000000001-1700000000-100000000002-1300000000"
)

// Lifetimes, on the clock that Advance moves.
const (
	LockLifetime  = 5 * time.Minute
	TokenLifetime = 30 * time.Minute
)

// Behaviour chooses between the ways in which the real service may act.
type Behaviour struct {
	// EmptyWhenMissing describes a missing table or database with empty fields instead of an error.
	EmptyWhenMissing bool
	// OtherWhenMissing describes another table of the database in place of a missing one.
	OtherWhenMissing bool
	// HiveExceptions reports what is missing or duplicate under a general code, in the Hive metastore's words.
	HiveExceptions bool
	// CreateOverwrites lets CreateDMSTable replace a table of the same name.
	CreateOverwrites bool
	// MergesParams keeps the parameters that AlterDMSTable leaves out.
	MergesParams bool
	// LocksNeverExpire keeps a lock that gets no heartbeat.
	LocksNeverExpire bool
	// ReportsAbortedLocks gives an expired lock the state ABORT instead of forgetting it.
	ReportsAbortedLocks bool
	// EnginesSkipLock lets SetParameters change a table that is locked.
	EnginesSkipLock bool
	// LakeFSPaths gives native tables lakefs:// locations instead of cosn:// ones.
	LakeFSPaths bool
	// ListsByDirectory gives the subdirectories of a listing as common prefixes, as a bucket with metadata acceleration does.
	ListsByDirectory bool
}

// Server is a running mock.
type Server struct {
	Behaviour
	// URL is the API's endpoint. StorageURL is COS's, below whose host name the buckets are.
	URL, StorageURL string

	mu        sync.Mutex
	ahead     time.Duration
	keys      map[string]Keys
	denied    map[string]string
	calls     map[string]int
	windows   map[string]window
	throttled int
	before    func(action string)
	policies  []string
	requests  []Request
	recording bool
	forgotten string
	// thirdParty opens ManagedBucket to the account's own keys.
	thirdParty bool
	tasks      map[string]*task
	statements []string

	databases map[string]*database
	locks     []*lock
	nextLock  int64
	lockLife  time.Duration
	objects   map[string]stored
	uploads   map[string]map[int][]byte
}

// Start runs a mock until the test ends.
func Start(t testing.TB, b Behaviour) *Server {
	t.Helper()
	s := &Server{
		Behaviour: b, lockLife: LockLifetime,
		keys:   map[string]Keys{SecretID: {ID: SecretID, Secret: SecretKey}},
		denied: map[string]string{}, calls: map[string]int{}, windows: map[string]window{},
		tasks:     map[string]*task{},
		databases: map[string]*database{}, objects: map[string]stored{}, uploads: map[string]map[int][]byte{},
	}
	api, cos := httptest.NewServer(http.HandlerFunc(s.serveAPI)), httptest.NewServer(http.HandlerFunc(s.serveCOS))
	t.Cleanup(api.Close)
	t.Cleanup(cos.Close)
	s.URL, s.StorageURL = api.URL, strings.Replace(cos.URL, "127.0.0.1", storageHost, 1)
	return s
}

// Config reaches the mock as a catalog of native tables.
func (s *Server) Config() catalog.Config {
	return catalog.Config{
		Type: catalog.DLC, URL: s.URL, Region: Region,
		Credentials: catalog.Credentials{ID: SecretID, Secret: SecretKey},
		Storage:     catalog.Storage{Endpoint: s.StorageURL},
	}
}

// YAML is the catalog and storage fields of an output that writes native tables here, on one line and without braces.
func (s *Server) YAML() string {
	return fmt.Sprintf(`catalog: {type: dlc, url: %q, region: %s, credentials: {id: %s, secret: %s}}, `+
		`storage: {endpoint: %q}`, s.URL, Region, SecretID, SecretKey, s.StorageURL)
}

// locked is for `defer s.locked()()`.
func (s *Server) locked() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

func (s *Server) now() time.Time { return time.Now().Add(s.ahead) }

// Advance ages locks and temporary keys.
func (s *Server) Advance(d time.Duration) {
	defer s.locked()()
	s.ahead += d
}

// Deny makes an action fail with an error code, until it is called again with an empty one.
// The actions of COS are named as in "cos:PutObject". With "sql", tasks fail with the code as their message.
func (s *Server) Deny(action, code string) {
	defer s.locked()()
	s.denied[action] = code
}

// Forget makes each request that holds a text succeed and do nothing.
func (s *Server) Forget(text string) {
	defer s.locked()()
	s.forgotten = text
}

// Before has hook called ahead of each request. It may block, and may call the server's methods.
func (s *Server) Before(hook func(action string)) {
	defer s.locked()()
	s.before = hook
}

func (s *Server) arrive(action string) {
	s.mu.Lock()
	s.calls[action]++
	hook := s.before
	s.mu.Unlock()
	if hook != nil {
		hook(action)
	}
}

// Calls is how often an action was asked for.
func (s *Server) Calls(action string) int {
	defer s.locked()()
	return s.calls[action]
}

// Throttled is how many requests were turned away for their rate.
func (s *Server) Throttled() int {
	defer s.locked()()
	return s.throttled
}

// failure is an error reply of either service.
type failure struct{ Code, Message string }

func fail(code, format string, args ...any) *failure {
	return &failure{Code: code, Message: fmt.Sprintf(format, args...)}
}
