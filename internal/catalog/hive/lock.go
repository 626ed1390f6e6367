package hive

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"time"

	hms "github.com/beltran/gohive/hive_metastore"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// A lock's agent says that it is ours, how many milliseconds without a heartbeat prove its owner dead,
// and which request made it. Many metastores run no thread that expires locks, so a killed writer's would stay for ever.
const agentFormat = "dlc-connect/1 lease=%d %s"

// lease outlasts any write that the owner may have sent before it died.
func (c *Client) lease() time.Duration { return c.Timing.Settle + 6*c.Timing.Heartbeat }

// Lock implements metastore.Locker.
func (c *Client) Lock(ctx context.Context, name lake.Name) (int64, bool, error) {
	host, _ := os.Hostname() // It is only shown in SHOW LOCKS.
	request := &hms.LockRequest{
		User: c.user, Hostname: host, AgentInfo: fmt.Sprintf(agentFormat, c.lease().Milliseconds(), rand.Text()),
		Component: []*hms.LockComponent{{
			Type: hms.LockType_EXCLUSIVE, Level: hms.LockLevel_TABLE, Dbname: name.Namespace, Tablename: &name.Table,
			OperationType: hms.DataOperationType_UNSET,
		}},
	}
	var result hms.ThriftHiveMetastoreLockResult
	err := c.callOnce(ctx, "lock", &hms.ThriftHiveMetastoreLockArgs{Rqst: request}, &result)
	if err != nil {
		// The lock may stand though the reply was lost.
		for _, l := range c.locks(ctx, name) {
			if l.GetAgentInfo() == request.AgentInfo {
				return l.Lockid, l.State == hms.LockState_ACQUIRED, nil
			}
		}
		return 0, false, err
	}
	if result.Success == nil {
		return 0, false, metastore.ErrLockLost
	}
	return result.Success.Lockid, result.Success.State == hms.LockState_ACQUIRED, nil
}

// locks returns a table's locks, or none if the metastore does not tell.
func (c *Client) locks(ctx context.Context, name lake.Name) []*hms.ShowLocksResponseElement {
	var result hms.ThriftHiveMetastoreShowLocksResult
	args := &hms.ThriftHiveMetastoreShowLocksArgs{Rqst: &hms.ShowLocksRequest{Dbname: &name.Namespace, Tablename: &name.Table}}
	if err := c.call(ctx, "show_locks", args, &result); err != nil || result.Success == nil {
		return nil
	}
	return result.Success.Locks
}

// CheckLock implements metastore.Locker.
func (c *Client) CheckLock(ctx context.Context, name lake.Name, id int64) (bool, error) {
	var result hms.ThriftHiveMetastoreCheckLockResult
	if err := c.call(ctx, "check_lock", &hms.ThriftHiveMetastoreCheckLockArgs{Rqst: &hms.CheckLockRequest{Lockid: id}}, &result); err != nil {
		return false, err
	}
	switch {
	case result.Success == nil:
	case result.Success.State == hms.LockState_ACQUIRED:
		return true, nil
	case result.Success.State == hms.LockState_WAITING:
		c.reap(ctx, name, id)
		return false, nil
	}
	return false, metastore.ErrLockLost
}

// reap removes the locks of dead writers like us. The last heartbeat of our own lock tells the time on the metastore's clock.
func (c *Client) reap(ctx context.Context, name lake.Name, ours int64) {
	locks := c.locks(ctx, name)
	i := slices.IndexFunc(locks, func(l *hms.ShowLocksResponseElement) bool { return l.Lockid == ours })
	if i < 0 {
		return
	}
	for _, l := range locks {
		var lease int64
		if _, err := fmt.Sscanf(l.GetAgentInfo(), agentFormat, &lease, new(string)); err == nil && locks[i].Lastheartbeat-l.Lastheartbeat > lease {
			_ = c.Unlock(ctx, l.Lockid) // The next check tries again.
		}
	}
}

// Heartbeat implements metastore.Locker.
func (c *Client) Heartbeat(ctx context.Context, id int64) error {
	args := &hms.ThriftHiveMetastoreHeartbeatArgs{Ids: &hms.HeartbeatRequest{Lockid: &id}}
	return c.call(ctx, "heartbeat", args, &hms.ThriftHiveMetastoreHeartbeatResult{})
}

// Unlock implements metastore.Locker.
func (c *Client) Unlock(ctx context.Context, id int64) error {
	args := &hms.ThriftHiveMetastoreUnlockArgs{Rqst: &hms.UnlockRequest{Lockid: id}}
	return c.call(ctx, "unlock", args, &hms.ThriftHiveMetastoreUnlockResult{})
}
