package catalogs

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
)

const externalWarehouse = "cosn://" + dlctest.Bucket + "/warehouse"

// dlcTests are what must hold under every behaviour of the mock, beside the contract.
func dlcTests(t *testing.T, mock *dlctest.Server) {
	for name, test := range map[string]func(*testing.T, *dlctest.Server){
		"native tables": testNativeTable,
		"an engine's change during a commit is kept": testEngineChange,
		"a dead writer's lock":                       testDeadWritersLock,
		"a lock that expires stops the commit":       testExpiredLock,
		"an engine creates tables":                   testCreatedByEngine,
		"storage keys are renewed":                   testExpiredStorageKeys,
	} {
		t.Run(name, func(t *testing.T) { test(t, mock) })
	}
}

// once runs hook ahead of the next request for an action.
func once(mock *dlctest.Server, action string, hook func()) {
	hook = sync.OnceFunc(hook)
	mock.Before(func(called string) {
		if called == action {
			hook()
		}
	})
}

func testNativeTable(t *testing.T, mock *dlctest.Server) {
	s := mockSite(mock)
	cat, name := s.open(t), s.newName()
	base := create(t, cat, name)
	require.Equal(t, mock.LakeFSPaths, strings.HasPrefix(base.MetadataLocation, "lakefs://0f0f"), base.MetadataLocation)
	require.Equal(t, "id", base.Property("dlc.ao.data.govern.sorted.keys"))
	require.Equal(t, "lakefs", base.Property("lakehouse.storage.type"))

	mock.SetParameters(name.Namespace, name.Table, map[string]string{"smart-optimizer.inherit": "none", "dlc_sub_uin": "7"})
	next, err := addSnapshot(t.Context(), cat, base, "dlc-connect.progress")
	require.NoError(t, err)
	parameters := mock.Parameters(name.Namespace, name.Table)
	require.Subset(t, parameters, map[string]string{
		"smart-optimizer.inherit": "none", "dlc_sub_uin": "7", "table_type": "ICEBERG", "write.upsert.enabled": "true",
		"metadata_location": next.MetadataLocation, "previous_metadata_location": base.MetadataLocation, "snapshot-count": "1",
	})
	require.NotContains(t, fmt.Sprint(parameters), "dlc-connect.")
	require.Equal(t, "7", load(t, cat, lake.Name{Namespace: "SHOP", Table: strings.ToUpper(name.Table)}).Property("dlc_sub_uin"))

	tags := &iceberg.ListType{ElementID: 3, Element: iceberg.DecimalTypeOf(9, 2)}
	_, err = cat.Commit(t.Context(), next, nil, []table.Update{
		table.NewAddSchemaUpdate(iceberg.NewSchema(1, idField, iceberg.NestedField{ID: 2, Name: "prices", Type: tags})),
		table.NewSetCurrentSchemaUpdate(-1),
	})
	require.NoError(t, err)
	require.Equal(t, []string{"id bigint", "prices array<decimal(9,2)>"}, mock.Columns(name.Namespace, name.Table))
}

func testEngineChange(t *testing.T, mock *dlctest.Server) {
	s := mockSite(mock)
	cat, name := s.open(t), s.newName()
	base, changed := create(t, cat, name), make(chan struct{})
	once(mock, "DescribeDMSTable", func() { // The table is locked by now.
		go func() {
			mock.SetParameters(name.Namespace, name.Table, map[string]string{"engine": "was here"})
			close(changed)
		}()
		if mock.EnginesSkipLock {
			<-changed
		}
	})
	_, err := addSnapshot(t.Context(), cat, base, "ours")
	require.NoError(t, err)
	<-changed
	require.Subset(t, mock.Parameters(name.Namespace, name.Table), map[string]string{"engine": "was here", "ours": "set"})
}

func testDeadWritersLock(t *testing.T, mock *dlctest.Server) {
	s := mockSite(mock).with("lock.acquire-timeout-ms", "100")
	cat, name := s.open(t), s.newName()
	base := create(t, cat, name)
	unlock := mock.Lock(name.Namespace, name.Table)
	_, err := addSnapshot(t.Context(), cat, base, "blocked")
	require.ErrorContains(t, err, "another writer has held the table's lock")
	require.False(t, fault.IsRefusal(err))
	require.Equal(t, 1, mock.Locks(), "our place in the queue is given up")

	mock.Advance(dlctest.LockLifetime + time.Second)
	if mock.LocksNeverExpire {
		_, err = addSnapshot(t.Context(), cat, base, "blocked")
		require.ErrorContains(t, err, "another writer has held the table's lock")
		unlock()
	}
	_, err = addSnapshot(t.Context(), cat, base, "ours")
	require.NoError(t, err)
}

// awaitCalls waits for n more requests for an action. A hook of the mock may call it.
func awaitCalls(t *testing.T, mock *dlctest.Server, action string, n int) {
	want := mock.Calls(action) + n
	assert.True(t, rig.Poll(func() bool { return mock.Calls(action) >= want }), "%d more calls of %s never came", n, action)
}

func testExpiredLock(t *testing.T, mock *dlctest.Server) {
	s := mockSite(mock).with("lock.heartbeat-interval-ms", "50")
	cat, name := s.open(t), s.newName()
	base := create(t, cat, name)
	once(mock, "DescribeDMSTable", func() { // The table is locked by now.
		mock.Advance(dlctest.LockLifetime + time.Second)
		awaitCalls(t, mock, "ReportHeartbeatMetaData", 1)
	})
	_, err := addSnapshot(t.Context(), cat, base, "ours")
	if mock.LocksNeverExpire {
		require.NoError(t, err)
		return
	}
	require.ErrorContains(t, err, "the lock has expired")
	require.Equal(t, base.MetadataLocation, load(t, cat, name).MetadataLocation)
}

func testExpiredStorageKeys(t *testing.T, mock *dlctest.Server) {
	s := mockSite(mock)
	cat := s.open(t)
	base := create(t, cat, s.newName())
	before := mock.Calls("DescribeLakeFsAccess")
	mock.Advance(dlctest.TokenLifetime + time.Second)
	_, err := addSnapshot(t.Context(), cat, base, "ours")
	require.NoError(t, err)
	require.Equal(t, before+1, mock.Calls("DescribeLakeFsAccess"))
}

func startMock(t *testing.T) (*dlctest.Server, site) {
	t.Parallel()
	mock := dlctest.Start(t, dlctest.Behaviour{})
	return mock, mockSite(mock)
}

func TestHeartbeatsKeepALockPastItsLifetime(t *testing.T) {
	mock, s := startMock(t)
	cat := s.with("lock.heartbeat-interval-ms", "10").open(t)
	base := create(t, cat, s.newName())
	once(mock, "DescribeDMSTable", func() { // The table is locked by now.
		for range 3 {
			mock.Advance(dlctest.LockLifetime / 2)
			awaitCalls(t, mock, "ReportHeartbeatMetaData", 3)
		}
	})
	_, err := addSnapshot(t.Context(), cat, base, "ours")
	require.NoError(t, err)
}

// With no compare-and-swap, an alter that landed after the next writer's would undo that commit.
func TestALateAlterCannotUndoTheNextCommit(t *testing.T) {
	mock, s := startMock(t)
	name, next := s.newName(), s.open(t)
	create(t, next, name)
	s.Timeout = time.Second
	impatient := s.open(t)
	base := load(t, impatient, name)

	var held atomic.Bool
	arrived := make(chan struct{})
	mock.Before(func(action string) {
		if action == "AlterDMSTable" && !held.Swap(true) {
			close(arrived)
			// A writer whose alter has timed out looks again and again whether it has landed.
			awaitCalls(t, mock, "DescribeDMSTable", 5)
		}
	})
	var late errgroup.Group
	late.Go(func() error {
		_, err := addSnapshot(t.Context(), impatient, base, "late")
		return err
	})
	<-arrived
	_, err := addSnapshot(t.Context(), next, base, "next")
	require.ErrorIs(t, err, fault.ErrConflict)
	require.NoError(t, late.Wait())
	require.Equal(t, "set", load(t, next, name).Property("late"))
}

func TestManyTablesStayWithinTheRateLimits(t *testing.T) {
	mock, s := startMock(t)
	const tables = 50
	cat := s.open(t)
	var group errgroup.Group
	for range tables {
		group.Go(func() error {
			base, err := cat.Create(t.Context(), s.newName(), definition)
			if err == nil {
				_, err = addSnapshot(t.Context(), cat, base, "ours")
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.Less(t, mock.Throttled(), tables/5, "a stall can bunch a few requests, but no more")
}

func TestListingsArePaged(t *testing.T) {
	mock, s := startMock(t)
	for i := range 250 {
		iceberg := map[string]string{"table_type": "ICEBERG", "metadata_location": "cosn://somewhere"}
		mock.AddTable("shop", fmt.Sprint("t", i), "EXTERNAL_TABLE", iceberg)
	}
	cat := s.open(t)
	created := create(t, cat, s.newName())
	names, err := cat.List(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, names, 251)

	dir := lake.Join(created.Metadata.Location(), "data")
	for i := range 1001 {
		require.NoError(t, created.Store.Put(t.Context(), lake.Join(dir, fmt.Sprint(i)), nil))
	}
	uris := list(t, created.Store, dir)
	require.Len(t, uris, 1001)
	require.NoError(t, created.Store.Remove(t.Context(), uris...))
	require.Empty(t, list(t, created.Store, dir))
}

func TestOtherKindsOfTableAreRefusedByName(t *testing.T) {
	mock, s := startMock(t)
	mock.AddTable("shop", "plain", "MANAGED_TABLE", nil)
	mock.AddTable("shop", "report", "VIRTUAL_VIEW", nil)
	mock.AddTable("shop", "mixed", "EXTERNAL_TABLE", map[string]string{
		"table_type": "ICEBERG", "metadata_location": "cosn://somewhere", "table-format": "MIXED_ICEBERG",
	})
	cat := s.open(t)
	for table, kind := range map[string]string{"plain": "a Hive table", "report": "a view", "mixed": "a TC-Iceberg"} {
		name := lake.Name{Namespace: "shop", Table: table}
		_, err := cat.Load(t.Context(), name)
		requireRefusal(t, err, "is "+kind)
		requireRefusal(t, cat.Drop(t.Context(), name), "DESC FORMATTED shop."+table)
	}
	names, err := cat.List(t.Context(), "shop")
	require.NoError(t, err)
	require.Empty(t, names)
}

func TestEachDenialNamesItsRemedyAndIsNotRepeated(t *testing.T) {
	for _, c := range []struct{ action, code, remedy string }{
		{"AlterDMSTable", "AuthFailure.UnauthorizedOperation", "grant the account dlc:AlterDMSTable in CAM"},
		{"LockMetaData", "UnauthorizedOperation.UserNotExist", "add the account as a user in the DLC console"},
		{"DescribeDMSTable", "FailedOperation.NoPermission", "data permissions"},
		{"LockMetaData", "InvalidAction", "this account's site offers the action"},
		{"cos:PutObject", "AccessDenied", "DLC handed out these keys: grant the account data permissions"},
	} {
		t.Run(c.code, func(t *testing.T) {
			mock, s := startMock(t)
			cat := s.open(t)
			base, before := create(t, cat, s.newName()), mock.Calls(c.action)
			mock.Deny(c.action, c.code)
			_, err := addSnapshot(t.Context(), cat, base, "ours")
			requireRefusal(t, err, c.remedy)
			require.LessOrEqual(t, mock.Calls(c.action)-before, 2, "storage is asked once more, with fresh keys")
			require.Zero(t, mock.Locks())
			mock.Deny(c.action, "")
		})
	}
}

func TestThrottlingAndServerErrorsAreRetried(t *testing.T) {
	for action, code := range map[string]string{
		"AlterDMSTable": "RequestLimitExceeded", "LockMetaData": "RequestLimitExceeded", "DescribeDMSTable": "InternalError",
		"UnlockMetaData": "InternalError", "cos:PutObject": "SlowDown",
	} {
		t.Run(action, func(t *testing.T) {
			mock, s := startMock(t)
			cat := s.open(t)
			base, before := create(t, cat, s.newName()), mock.Calls(action)
			mock.Deny(action, code)
			mock.Before(func(string) {
				if mock.Calls(action) == before+3 {
					mock.Deny(action, "")
				}
			})
			_, err := addSnapshot(t.Context(), cat, base, "ours")
			require.NoError(t, err)
			require.Equal(t, before+3, mock.Calls(action))
			require.Zero(t, mock.Locks())
		})
	}
}

func TestCredentialsComeFromTheEnvironment(t *testing.T) {
	mock := dlctest.Start(t, dlctest.Behaviour{})
	s, keys := mockSite(mock), mock.TemporaryKeys()
	s.Credentials, s.Region, s.Warehouse = catalog.Credentials{}, "", externalWarehouse
	t.Setenv("TENCENTCLOUD_REGION", dlctest.Region)
	t.Setenv("TENCENTCLOUD_SECRET_ID", "")
	_, err := s.open(t).Load(t.Context(), s.newName())
	requireRefusal(t, err, "no credentials")

	t.Setenv("TENCENTCLOUD_SECRET_ID", keys.ID)
	t.Setenv("TENCENTCLOUD_SECRET_KEY", keys.Secret+"\r\n")
	t.Setenv("TENCENTCLOUD_TOKEN", keys.Token)
	cat := s.open(t)
	created, err := cat.Create(t.Context(), s.newName(), definition)
	require.NoError(t, err)

	mock.Advance(dlctest.TokenLifetime + time.Second)
	_, err = cat.Load(t.Context(), created.Name)
	requireRefusal(t, err, "token is wrong or has expired")
	_, err = created.Store.Get(t.Context(), created.MetadataLocation)
	requireRefusal(t, err, "keys have expired")
}

func TestCheckSaysWhatToMend(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*dlctest.Server, *site)
		level check.Level
		want  string
	}{
		"missing policy":  {func(m *dlctest.Server, _ *site) { m.Attach("QcloudDLCFullAccess") }, check.Warning, "QcloudWeDataExternalAccess is not among"},
		"attached policy": {func(m *dlctest.Server, _ *site) { m.Attach("QcloudDLCFullAccess") }, check.OK, "QcloudDLCFullAccess is attached"},
		"hidden policies": {
			func(m *dlctest.Server, _ *site) {
				m.Deny("ListAttachedUserAllPolicies", "AuthFailure.UnauthorizedOperation")
			},
			check.Warning, "cam:ListAttachedUserAllPolicies",
		},
		"no locks": {
			func(m *dlctest.Server, _ *site) { m.Deny("LockMetaData", "AuthFailure.UnauthorizedOperation") }, check.Failure, "dlc:LockMetaData",
		},
		"no deletes": {
			func(m *dlctest.Server, s *site) {
				s.Warehouse = externalWarehouse
				m.Deny("cos:DeleteMultipleObjects", "AccessDenied")
			},
			check.Failure, "cos:DeleteObject",
		},
		"vended keys": {func(*dlctest.Server, *site) {}, check.OK, "a managed bucket, so with temporary keys from DescribeLakeFsAccess"},
		"own keys": {
			func(_ *dlctest.Server, s *site) { s.Warehouse = externalWarehouse },
			check.OK, "not a managed bucket, so with the keys of catalog.credentials",
		},
		"no third-party access": {
			func(_ *dlctest.Server, s *site) { *s = s.with("vended-credentials", "false") }, check.Failure, "turn on third-party access",
		},
		"third-party access": {
			func(m *dlctest.Server, s *site) {
				m.AllowThirdParties()
				m.Deny("DescribeLakeFsAccess", "InvalidAction")
				*s = s.with("vended-credentials", "false")
			},
			check.OK, "a managed bucket, but with the keys of catalog.credentials",
		},
		"no vending, though the account's own keys would do": {
			func(m *dlctest.Server, _ *site) {
				m.AllowThirdParties()
				m.Deny("DescribeLakeFsAccess", "AuthFailure.UnauthorizedOperation")
			},
			check.Failure, "grant the account dlc:DescribeLakeFsAccess in CAM",
		},
		"wrong secret":   {func(_ *dlctest.Server, s *site) { s.Credentials.Secret += "x" }, check.Failure, "check catalog.credentials"},
		"wrong region":   {func(_ *dlctest.Server, s *site) { s.Region = "ap-beijing" }, check.Failure, "check catalog.region"},
		"path style":     {func(_ *dlctest.Server, s *site) { s.Storage.PathStyle = true }, check.Failure, "force_path_style_urls"},
		"wrong bucket":   {func(_ *dlctest.Server, s *site) { s.Warehouse = "cosn://other-1/w" }, check.Failure, "create the bucket"},
		"stray property": {func(_ *dlctest.Server, s *site) { *s = s.with("lock-timeout", "1") }, check.Warning, "does not use the property"},
	} {
		t.Run(name, func(t *testing.T) {
			mock, s := startMock(t)
			c.spoil(mock, &s)
			report := runCheck(t, s)
			var said []check.Finding
			for _, f := range report.Findings {
				if f.Level == c.level {
					said = append(said, f)
				}
			}
			require.Contains(t, fmt.Sprint(said), c.want, "%+v", report)
			require.Equal(t, c.level == check.Failure, report.Count(check.Failure) > 0, "%+v", report)
			require.NotContains(t, fmt.Sprint(report), dlctest.SecretKey)
		})
	}
}
