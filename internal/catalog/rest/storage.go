package rest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/keys"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/bucket"
)

// newStore returns a table's store. It fills in the storage settings that the user left out. A table's own properties have no say,
// so whoever may alter a table cannot send our requests elsewhere.
func newStore(s *server, name lake.Name, location string, reply *tableReply) lake.Store {
	o := s.options.Storage
	p := storageProperties(s, location, reply)
	if o.Endpoint == "" {
		o.Endpoint, o.PathStyle = p["s3.endpoint"], p.GetBool("s3.path-style-access", o.PathStyle)
	}
	o.Region = cmp.Or(o.Region, p["s3.region"], p["client.region"], s.options.Region)
	if first := vendedKeys(p); s.options.Vended && first.HasKeys() {
		var used atomic.Bool
		o.S3Keys = keys.Renewed(func(ctx context.Context) (keys.Keys, error) {
			if !used.Swap(true) && !first.Expired() {
				return first, nil
			}
			// Loading the table works on every server, which the endpoint for credentials does not.
			var fresh tableReply
			if err := s.client.get(ctx, s.tableURL(name), &fresh); err != nil {
				return keys.Keys{}, fmt.Errorf("renew the storage keys of %s: %w", name, err)
			}
			return vendedKeys(storageProperties(s, location, &fresh)), nil
		})
		o.COSKeys = o.S3Keys
	}
	return bucket.New(o)
}

// storageProperties lets the credentials with the longest prefix of the location have the last word.
func storageProperties(s *server, location string, reply *tableReply) iceberg.Properties {
	properties := maps.Clone(s.properties)
	maps.Copy(properties, reply.Config)
	var best map[string]string
	longest := -1
	for _, credential := range reply.StorageCredentials {
		if len(credential.Prefix) > longest && strings.HasPrefix(lake.Join(location), credential.Prefix) {
			best, longest = credential.Config, len(credential.Prefix)
		}
	}
	maps.Copy(properties, best)
	return properties
}

func vendedKeys(p iceberg.Properties) keys.Keys {
	k := keys.Keys{AccessKeyID: p["s3.access-key-id"], SecretAccessKey: p["s3.secret-access-key"], SessionToken: p["s3.session-token"]}
	if ms, err := strconv.ParseInt(cmp.Or(p["s3.session-token-expires-at-ms"], p["expiration-time"]), 10, 64); err == nil {
		k.CanExpire, k.Expires = true, time.UnixMilli(ms)
	}
	return k
}
