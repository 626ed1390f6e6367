package hive_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/thrift/lib/go/thrift"
	hms "github.com/beltran/gohive/hive_metastore"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/hive"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/pointer"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/disk"
)

// repeater is a metastore of one table that applies each alter, and then answers as if it had tried it again.
type repeater struct {
	hms.ThriftHiveMetastore
	mu    sync.Mutex
	table *hms.Table
}

func (r *repeater) CreateTable(_ context.Context, t *hms.Table) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.table = t
	return nil
}

func (r *repeater) AlterTableWithEnvironmentContext(ctx context.Context, _, _ string, t *hms.Table, _ *hms.EnvironmentContext) error {
	_ = r.CreateTable(ctx, t)
	return &hms.MetaException{Message: "The table has been modified. The parameter value for key 'metadata_location' is different"}
}

func (r *repeater) GetTableReq(context.Context, *hms.GetTableRequest) (*hms.GetTableResult_, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.table == nil {
		return nil, &hms.NoSuchObjectException{}
	}
	return &hms.GetTableResult_{Table: r.table}, nil
}

func (*repeater) SetUgi(_ context.Context, user string, _ []string) ([]string, error) {
	return []string{user}, nil
}

func (*repeater) GetDatabase(_ context.Context, name string) (*hms.Database, error) {
	return &hms.Database{Name: name}, nil
}

func (*repeater) Lock(context.Context, *hms.LockRequest) (*hms.LockResponse, error) {
	return &hms.LockResponse{State: hms.LockState_ACQUIRED}, nil
}

func (*repeater) CheckLock(context.Context, *hms.CheckLockRequest) (*hms.LockResponse, error) {
	return &hms.LockResponse{State: hms.LockState_ACQUIRED}, nil
}

func (*repeater) Unlock(context.Context, *hms.UnlockRequest) error { return nil }

func serve(t *testing.T, handler hms.ThriftHiveMetastore) (url string) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	processor := hms.NewThriftHiveMetastoreProcessor(handler)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				protocol := thrift.NewTBinaryProtocolConf(thrift.NewStreamTransportRW(conn), nil)
				for more := true; more; {
					more, _ = processor.Process(t.Context(), protocol, protocol)
				}
			}()
		}
	}()
	return fmt.Sprint("thrift://", listener.Addr())
}

func TestAnAlterThatConflictsWithItselfKeepsItsMetadataFile(t *testing.T) {
	timing := metastore.Timing{Acquire: time.Minute, Heartbeat: time.Hour, Settle: time.Minute}
	client, err := hive.New(hive.Options{URL: serve(t, &repeater{}), Warehouse: disk.URI(t.TempDir()), Timeout: time.Minute, Timing: timing})
	require.NoError(t, err)
	cat, name := pointer.New(metastore.New(client, timing, slog.New(slog.DiscardHandler)), disk.Store{}), lake.Name{Namespace: "shop", Table: "orders"}
	defer cat.Close()
	base, err := cat.Create(t.Context(), name, lake.Definition{
		Schema: iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64}), Spec: *iceberg.UnpartitionedSpec,
	})
	require.NoError(t, err)

	_, commitErr := cat.Commit(t.Context(), base, nil, []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{"comment": "landed"})})
	now, err := cat.Load(t.Context(), name)
	require.NoError(t, err)
	require.Equal(t, "landed", now.Property("comment"))
	require.NoError(t, commitErr)
}

// hive3 is a metastore whose one database holds an Iceberg table and an insert-only one.
type hive3 struct {
	hms.ThriftHiveMetastore
	users chan string
}

var hive3Tables = map[string]*hms.Table{
	"orders": {TableName: "orders", Parameters: map[string]string{"table_type": "ICEBERG", "metadata_location": "s3://lake/orders"}},
	"clicks": {TableName: "clicks", Parameters: map[string]string{"transactional": "true", "transactional_properties": "insert_only"}},
}

func requireCapability(c *hms.ClientCapabilities) error {
	if c == nil || !slices.Contains(c.Values, hms.ClientCapability_INSERT_ONLY_TABLES) {
		return &hms.MetaException{Message: "Your client does not appear to support insert-only tables"}
	}
	return nil
}

func (h *hive3) SetUgi(_ context.Context, user string, _ []string) ([]string, error) {
	h.users <- user
	return []string{user}, nil
}

func (*hive3) GetAllTables(context.Context, string) ([]string, error) {
	return []string{"clicks", "orders"}, nil
}

func (*hive3) GetTableReq(_ context.Context, r *hms.GetTableRequest) (*hms.GetTableResult_, error) {
	return &hms.GetTableResult_{Table: hive3Tables[r.TblName]}, requireCapability(r.Capabilities)
}

func (*hive3) GetTableObjectsByNameReq(_ context.Context, r *hms.GetTablesRequest) (*hms.GetTablesResult_, error) {
	return &hms.GetTablesResult_{Tables: []*hms.Table{hive3Tables["clicks"], hive3Tables["orders"]}}, requireCapability(r.Capabilities)
}

func openHive3(t *testing.T) (*metastore.Registry, *hive3) {
	server := &hive3{users: make(chan string, 10)}
	client, err := hive.New(hive.Options{URL: serve(t, server), Timeout: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return metastore.New(client, metastore.Timing{}, slog.New(slog.DiscardHandler)), server
}

func TestAnInsertOnlyTableIsPassedOverAndRefused(t *testing.T) {
	registry, _ := openHive3(t)
	names, err := registry.List(t.Context(), "shop")
	require.NoError(t, err)
	require.Equal(t, []lake.Name{{Namespace: "shop", Table: "orders"}}, names)
	_, err = registry.Lookup(t.Context(), lake.Name{Namespace: "shop", Table: "clicks"})
	require.ErrorContains(t, err, "is a Hive table")
}

func TestAConnectionNamesItsUserOnce(t *testing.T) {
	t.Setenv("HADOOP_USER_NAME", "ingest")
	registry, server := openHive3(t)
	_, _ = registry.List(t.Context(), "shop") // It makes two requests.
	require.Len(t, server.users, 1)
	require.Equal(t, "ingest", <-server.users)
}
