package dlc

import (
	"context"
	"fmt"
	"os"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/tencent"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

type lockReply struct {
	ID    int64  `json:"LockId"`
	State string `json:"LockState"`
}

const (
	acquired = "ACQUIRED"
	waiting  = "WAITING"

	noTransaction = 0
	// agent is what our locks and tables are labelled with.
	agent = "dlc-connect"
)

// Lock implements metastore.Locker. If the reply is lost the lock stays until DLC expires it: no action finds its id.
func (c Metastore) Lock(ctx context.Context, name lake.Name) (int64, bool, error) {
	host, _ := os.Hostname() // It only labels the lock.
	var reply lockReply
	err := c.API.Submit(ctx, tencent.DLC, "LockMetaData", fields{
		"DatasourceConnectionName": c.Catalog, "TxnId": noTransaction, "AgentInfo": agent, "Hostname": host,
		"LockComponentList": []fields{{
			"DbName": name.Namespace, "TableName": name.Table,
			"LockType": "EXCLUSIVE", "LockLevel": "TABLE", "DataOperationType": "UNSET",
			"IsAcid": false, "IsDynamicPartitionWrite": false,
		}},
	}, &reply)
	if err == nil && reply.State != acquired && reply.State != waiting {
		err = fmt.Errorf("LockMetaData: the lock's state is %q", reply.State)
	}
	return reply.ID, reply.State == acquired, err
}

// CheckLock implements metastore.Locker.
func (c Metastore) CheckLock(ctx context.Context, _ lake.Name, id int64) (bool, error) {
	var reply lockReply
	err := c.call(ctx, "CheckLockMetaData", fields{"LockId": id}, &reply)
	if tencent.IsMissing(err) || (err == nil && reply.State != acquired && reply.State != waiting) {
		return false, metastore.ErrLockLost
	}
	return reply.State == acquired, err
}

// Heartbeat implements metastore.Locker.
func (c Metastore) Heartbeat(ctx context.Context, id int64) error {
	return c.call(ctx, "ReportHeartbeatMetaData", fields{"LockId": id, "TxnId": noTransaction}, nil)
}

// Unlock implements metastore.Locker.
func (c Metastore) Unlock(ctx context.Context, id int64) error {
	err := c.call(ctx, "UnlockMetaData", fields{"LockId": id}, nil)
	switch {
	case tencent.IsMissing(err):
		return nil
	case tencent.IsDenied(err):
		return &metastore.UnlockDenied{Err: err}
	}
	return err
}
