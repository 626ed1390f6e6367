package tencent

import (
	"context"
	"fmt"
	"strconv"
	"strings"
)

// Caller is the identity behind a client's keys.
type Caller struct {
	ARN       string `json:"Arn"`
	AccountID string `json:"AccountId"`
	// UserID is an account's number, or <role id>:<session name>.
	UserID string `json:"UserId"`
}

// IsRoot reports whether the caller owns the account.
func (c Caller) IsRoot() bool { return c.UserID == c.AccountID }

// Caller asks whose the keys are.
func (c *Client) Caller(ctx context.Context) (caller Caller, err error) {
	err = c.Call(ctx, STS, "GetCallerIdentity", struct{}{}, &caller)
	return caller, err
}

// Policies returns the names of the CAM policies attached to a user, its groups, or a role.
func (c *Client) Policies(ctx context.Context, caller Caller) ([]string, error) {
	action, request := "ListAttachedRolePolicies", map[string]any{"Rp": 200}
	if role, _, ok := strings.Cut(caller.UserID, ":"); ok {
		request["RoleId"] = role
	} else {
		uin, err := strconv.ParseUint(caller.UserID, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("read user id: %w", err)
		}
		action = "ListAttachedUserAllPolicies"
		request["TargetUin"], request["AttachType"] = uin, 0
	}
	var names []string
	for page := 1; ; page++ {
		var reply struct {
			TotalNum         int
			PolicyList, List []struct{ PolicyName string }
		}
		request["Page"] = page
		if err := c.Call(ctx, CAM, action, request, &reply); err != nil {
			return nil, err
		}
		before := len(names)
		for _, policy := range append(reply.PolicyList, reply.List...) {
			names = append(names, policy.PolicyName)
		}
		if len(names) == before || len(names) >= reply.TotalNum {
			return names, nil
		}
	}
}
