package catalogs

import (
	"crypto/rand"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	_ "github.com/dlc-iceberg/dlc-connect/internal/catalog/sqlcat/drivers"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/flaky"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/hivetest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/weedtest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, on rate limits and backoff. The command line still has the last word.
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

// A site is a catalog with its storage.
type site struct {
	catalog.Config
	// namespace holds the tests' tables. It need not exist.
	namespace string
	// alwaysPurges says that the catalog cannot drop a table and keep its files.
	alwaysPurges bool
	// hidesHistory says that it shows only the newest snapshot, and has no tags.
	hidesHistory bool
}

func newSite(c catalog.Config) site { return site{Config: c, namespace: "shop"} }

func (s site) open(t *testing.T) lake.Catalog {
	t.Helper()
	cat, err := catalog.Open(t.Context(), s.Config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cat.Close()) })
	return cat
}

// newName returns a name that no table has had.
func (s site) newName() lake.Name {
	return lake.Name{Namespace: s.namespace, Table: "contract_" + strings.ToLower(rand.Text()[:12])}
}

// with sets catalog properties, given as keys and values in turn.
func (s site) with(properties ...string) site {
	before := s.Properties
	s.Properties = map[string]string{}
	maps.Copy(s.Properties, before)
	for i := 0; i < len(properties); i += 2 {
		s.Properties[properties[i]] = properties[i+1]
	}
	return s
}

func (s site) through(network *flaky.Network) site {
	s.URL, s.Storage.Endpoint = network.Route(s.URL), network.Route(s.Storage.Endpoint)
	return s
}

func mockSite(mock *dlctest.Server) site { return newSite(mock.Config()) }

func weedStorage(weed *weedtest.Server) catalog.Storage {
	return catalog.Storage{
		Endpoint: weed.S3URL, PathStyle: true, Credentials: catalog.Credentials{ID: weedtest.KeyID, Secret: weedtest.Secret},
	}
}

func TestLocal(t *testing.T) {
	t.Parallel()
	s := newSite(catalog.Config{Type: catalog.Local, Warehouse: t.TempDir()})
	contract(t, s)
	runExample(t, s)
}

func TestSeaweedFS(t *testing.T) {
	t.Parallel()
	weed := weedtest.Start(t)
	t.Run("REST", func(t *testing.T) {
		t.Parallel()
		s := newSite(catalog.Config{
			Type: catalog.REST, URL: weed.DirectCatalogURL, Properties: map[string]string{"prefix": weedtest.TableBucket}, Storage: weedStorage(weed),
		})
		s.alwaysPurges = true
		create(t, s.open(t), s.newName()) // SeaweedFS 4.18 removes a namespace that it finds empty after a drop.
		contract(t, s)
		runExample(t, s)
		lockTests(t, s)
		t.Run("PyIceberg reads the table", func(t *testing.T) { testPyIcebergReads(t, s) })
		t.Run("unused schemas go", func(t *testing.T) { require.Equal(t, 12, schemasAfterChurn(t, s)) })
		testCommitMishaps(t, s)
		sweep(t, func(*testing.T) site { return s }, "append")
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		s := newSite(catalog.Config{
			Type: catalog.SQL, URL: pgtest.New(t).DSN, Warehouse: "s3://" + weedtest.Bucket + "/warehouse", Storage: weedStorage(weed),
		})
		contract(t, s)
		runExample(t, s)
		testCommitMishaps(t, s)
		sweep(t, func(*testing.T) site { return s })
	})
}

func TestMySQL(t *testing.T) {
	t.Parallel()
	server := mysqltest.Start(t, mysqltest.MySQL)
	url := fmt.Sprintf("mysql://root@127.0.0.1:%d/%s", server.Port, server.Database(t))
	s := newSite(catalog.Config{Type: catalog.SQL, URL: url, Warehouse: t.TempDir()})
	contract(t, s)
	s.URL += "?interpolateParams=true" // Makes each statement one call that the network can tell apart.
	testCommitMishaps(t, s)
	sweep(t, func(*testing.T) site { return s })

	s.URL = strings.Replace(url, "root", "cdc:wrong-secret", 1)
	_, err := catalog.Open(t.Context(), s.Config)
	requireRefusal(t, err, "check the account")
	require.NotContains(t, err.Error(), "wrong-secret")
}

func TestHive(t *testing.T) {
	t.Parallel()
	s := newSite(catalog.Config{Type: catalog.Hive, URL: hivetest.Start(t), Warehouse: t.TempDir()})
	contract(t, s)
	runExample(t, s)
	hiveTests(t, s)
	testCommitMishaps(t, s)
	sweep(t, func(*testing.T) site { return s.with("lock.heartbeat-interval-ms", "300") })
}

// behaviours are the mock with no switch on, with each one alone, and with all.
func behaviours() map[string]dlctest.Behaviour {
	var all dlctest.Behaviour
	cases := map[string]dlctest.Behaviour{"none": {}}
	for i := range reflect.TypeOf(all).NumField() {
		var one dlctest.Behaviour
		reflect.ValueOf(&one).Elem().Field(i).SetBool(true)
		reflect.ValueOf(&all).Elem().Field(i).SetBool(true)
		cases[reflect.TypeOf(all).Field(i).Name] = one
	}
	cases["all"] = all
	return cases
}

func TestDLCMock(t *testing.T) {
	t.Parallel()
	for name, behaviour := range behaviours() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mock := dlctest.Start(t, behaviour)
			contract(t, mockSite(mock))
			require.Zero(t, mock.Locks(), "locks left behind")
			dlcTests(t, mock)
			testCommitMishaps(t, mockSite(mock))
		})
	}
	t.Run("external tables", func(t *testing.T) {
		t.Parallel()
		s := mockSite(dlctest.Start(t, dlctest.Behaviour{}))
		s.Warehouse = "cosn://" + dlctest.Bucket + "/warehouse"
		contract(t, s)
	})
	t.Run("example", func(t *testing.T) {
		t.Parallel()
		runExample(t, mockSite(dlctest.Start(t, dlctest.Behaviour{})))
	})
	t.Run("faults", func(t *testing.T) {
		t.Parallel()
		sweep(t, func(t *testing.T) site {
			mock := dlctest.Start(t, dlctest.Behaviour{})
			mock.SetLockLifetime(time.Second) // Only expiry frees a lock whose reply was lost.
			return mockSite(mock)
		}, "append", "position")
	})
}

// TestDLCAccount runs on Tencent Cloud, and only when asked to: see docs/dlc.md.
func TestDLCAccount(t *testing.T) {
	database := os.Getenv("DLC_TEST_DATABASE")
	if database == "" {
		t.Skip("set DLC_TEST_DATABASE and the TENCENTCLOUD_* variables to run the contract on a real account")
	}
	s := site{namespace: database, Config: catalog.Config{
		Type: catalog.DLC, URL: os.Getenv("DLC_TEST_URL"), Warehouse: os.Getenv("DLC_TEST_WAREHOUSE"),
		Engine:  os.Getenv("DLC_TEST_ENGINE"),
		Storage: catalog.Storage{Endpoint: os.Getenv("DLC_TEST_STORAGE_URL")},
	}}
	contract(t, s.with("vended-credentials", fmt.Sprint(os.Getenv("DLC_TEST_VENDED") != "false")))
}
