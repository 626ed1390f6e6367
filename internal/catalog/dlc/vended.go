package dlc

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/tencent"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/keys"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/bucket"
)

// managedBucket matches the names that Tencent's storage plugin takes for DLC's own buckets. Like the plugin,
// it is content with any one of the letters d, l and c.
var managedBucket = regexp.MustCompile(`[dlc].*-\d{10}-\d{12}-\d{10}$`)

// IsManaged reports whether a URI is in DLC's managed storage.
func IsManaged(uri string) bool { return managedBucket.MatchString(bucket.Of(uri)) }

// keysLifetime is what Tencent's storage plugin asks for.
const keysLifetime = 12 * time.Hour

const (
	ownKeysAdvice = `to use the account's own keys instead, set the catalog property vended-credentials to "false"`
	deniedRemedy  = "DLC handed out these keys: grant the account data permissions on the table in the DLC console; " + ownKeysAdvice
)

// StorageKeys returns the keys for a table's files in the bucket of uri, or nil if that is not a managed one.
// Tencent's storage plugin also asks with the first file that it opens, and uses the keys for the others.
func (c *Client) StorageKeys(uri string) *bucket.Vended {
	if !IsManaged(uri) {
		return nil
	}
	fetch := func(ctx context.Context) (keys.Keys, error) {
		k, err := c.fetchKeys(ctx, uri)
		if fault.IsRefusal(err) {
			err = fmt.Errorf("%w; %s", err, ownKeysAdvice)
		}
		if err != nil {
			return k, fmt.Errorf("get the keys of DLC's managed storage: %w", err)
		}
		return k, nil
	}
	return &bucket.Vended{Keys: keys.Renewed(fetch), Remedy: deniedRemedy}
}

// fetchKeys makes the request of Tencent's storage plugin, which is not in the published API.
func (c *Client) fetchKeys(ctx context.Context, path string) (keys.Keys, error) {
	var reply struct {
		AccessToken struct {
			SecretID         string `json:"SecretId"`
			SecretKey, Token string
			ExpiredTime      int64
		}
	}
	request := fields{"FsPath": path, "AvailablePeriod": int(keysLifetime.Seconds()), "Identity": c.Identity}
	if err := c.API.Call(ctx, tencent.DLC, "DescribeLakeFsAccess", request, &reply); err != nil {
		return keys.Keys{}, err
	}
	token := reply.AccessToken
	id, idErr := url.PathUnescape(token.SecretID)
	secret, secretErr := url.PathUnescape(token.SecretKey)
	session, sessionErr := url.PathUnescape(token.Token)
	if id == "" || secret == "" || errors.Join(idErr, secretErr, sessionErr) != nil {
		return keys.Keys{}, fault.Refuse("DescribeLakeFsAccess gave no usable keys")
	}
	return keys.Keys{
		AccessKeyID: id, SecretAccessKey: secret, SessionToken: session,
		CanExpire: true, Expires: time.Unix(token.ExpiredTime, 0),
	}, nil
}
