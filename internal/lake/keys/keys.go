// Package keys finds the keys that requests to a cloud are signed with, and renews those that expire.
package keys

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// Keys sign a request. Tencent's SecretId and SecretKey take the places of AWS's key id and secret.
type Keys = aws.Credentials

// Source gives keys, and keeps them until they expire or are invalidated.
type Source = *aws.CredentialsCache

// Config is a credentials section.
type Config struct {
	ID, Secret, Token string
	// InstanceRole allows asking the machine's metadata service for keys. Nothing else does.
	InstanceRole bool
}

// IsSet reports whether the section says where keys come from.
func (c Config) IsSet() bool { return c.ID != "" || c.InstanceRole }

// The variables that hold a Tencent Cloud account's keys.
const (
	TencentID     = "TENCENTCLOUD_SECRET_ID"
	TencentSecret = "TENCENTCLOUD_SECRET_KEY"
)

// Tencent returns the configured keys, else those of the TENCENTCLOUD_* variables.
// field is the section's path, for errors.
func (c Config) Tencent(field string) Source {
	if c.InstanceRole {
		return Renewed(tencentRole)
	}
	return c.orEnvironment(field, TencentID, TencentSecret,
		cmp.Or(os.Getenv("TENCENTCLOUD_TOKEN"), os.Getenv("TENCENTCLOUD_SESSION_TOKEN")))
}

// AWS returns the configured keys, else those of the AWS_* variables.
func (c Config) AWS(field string) Source {
	if c.InstanceRole {
		return Renewed(awsRole)
	}
	return c.orEnvironment(field, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", os.Getenv("AWS_SESSION_TOKEN"))
}

func (c Config) orEnvironment(field, idVariable, secretVariable, token string) Source {
	if c.ID == "" {
		c = Config{ID: os.Getenv(idVariable), Secret: os.Getenv(secretVariable), Token: token}
	}
	// Keys that come from a file often keep its line end.
	c.ID, c.Secret, c.Token = strings.TrimSpace(c.ID), strings.TrimSpace(c.Secret), strings.TrimSpace(c.Token)
	return Renewed(func(context.Context) (Keys, error) {
		if c.ID == "" || c.Secret == "" {
			return Keys{}, fault.Refuse("no credentials: set id and secret or instance_role in %s, or the variables %s and %s",
				field, idVariable, secretVariable)
		}
		return Keys{AccessKeyID: c.ID, SecretAccessKey: c.Secret, SessionToken: c.Token}, nil
	})
}

// Renewed returns a source that calls fetch again once half of the keys' lifetime has passed.
func Renewed(fetch func(context.Context) (Keys, error)) Source {
	return aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (Keys, error) {
		k, err := fetch(ctx)
		if k.CanExpire {
			k.Expires = k.Expires.Add(-time.Until(k.Expires) / 2)
		}
		return k, err
	}))
}

const roleTimeout = 30 * time.Second

func awsRole(ctx context.Context) (Keys, error) {
	ctx, cancel := context.WithTimeout(ctx, roleTimeout)
	defer cancel()
	c, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return Keys{}, fmt.Errorf("find instance role: %w", err)
	}
	return c.Credentials.Retrieve(ctx)
}

func tencentRole(context.Context) (Keys, error) {
	var provider common.Provider = common.DefaultCvmRoleProvider()
	if os.Getenv("TKE_ROLE_ARN") != "" {
		pod, err := common.DefaultTkeOIDCRoleArnProvider()
		if err != nil {
			return Keys{}, fault.Refuse("find the pod's role: %w", err)
		}
		provider = pod
	}
	credential, err := provider.GetCredential()
	if err != nil {
		return Keys{}, fmt.Errorf("get the instance role's keys: %w", err)
	}
	// The SDK hides the expiry, and takes five minutes before it as the time to renew.
	k := Keys{CanExpire: true, Expires: time.Now().Add(5 * time.Minute)}
	k.AccessKeyID, k.SecretAccessKey, k.SessionToken = credential.GetCredential()
	return k, nil
}
