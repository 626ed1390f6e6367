package catalog

import (
	"strconv"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// The catalog properties of the hive and dlc catalogs.
const (
	lockTimeout       = "lock.acquire-timeout-ms"
	heartbeatInterval = "lock.heartbeat-interval-ms"
	settleTimeout     = "commit.settle-timeout-ms"
	vendedCredentials = "vended-credentials"
	storageIdentity   = "request.identity.token" // As Tencent's storage plugin names it.
)

// knownProperties lacks rest, whose server may read any.
var knownProperties = map[string][]string{
	Local: {},
	SQL:   {},
	Hive:  {lockTimeout, heartbeatInterval, settleTimeout},
	DLC:   {lockTimeout, heartbeatInterval, settleTimeout, vendedCredentials, storageIdentity},
}

func (c Config) timing(settle time.Duration) (metastore.Timing, error) {
	t := metastore.Timing{Acquire: 3 * time.Minute, Heartbeat: 5 * time.Second, Settle: settle}
	for key, into := range map[string]*time.Duration{lockTimeout: &t.Acquire, heartbeatInterval: &t.Heartbeat, settleTimeout: &t.Settle} {
		text, set := c.Properties[key]
		if !set {
			continue
		}
		ms, err := strconv.ParseInt(text, 10, 32)
		if err != nil || ms <= 0 {
			return t, fault.Refuse("catalog property %s is %q: it must be a positive number of milliseconds", key, text)
		}
		*into = time.Duration(ms) * time.Millisecond
	}
	return t, nil
}
