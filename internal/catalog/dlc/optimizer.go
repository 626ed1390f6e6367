package dlc

import (
	"context"
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/tencent"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

const (
	// Enable is the value of a switch in a Policy that is on.
	Enable = "enable"
	// JobEngine is the kind of a Spark job engine.
	JobEngine = "BATCH"
)

// Policy is how DLC's optimizer treats a table.
type Policy struct {
	Inherit   string     `json:",omitempty"`
	Resources []Resource `json:",omitempty"`
	Written   struct {
		WrittenEnable string    `json:",omitempty"`
		AdvancePolicy Rewriting `json:",omitzero"`
	} `json:",omitzero"`
	Lifecycle Lifecycle `json:",omitzero"`
	// The rest is kept so that it can be sent back.
	Index struct {
		IndexEnable string `json:",omitempty"`
	} `json:",omitzero"`
	TableExpiration *struct {
		Enabled    bool
		Expiration int64
	} `json:",omitempty"`
}

// Resource is an engine that the optimizer runs on. Its ResourceType is the engine's kind, SQL or BATCH, as in the
// sample replies of GetOptimizerPolicy. The API's notes on the fields say spark-sql and spark-batch, but no sample does.
type Resource struct {
	AttributionType, ResourceType, Name string
	ResourceGroupName                   string `json:",omitempty"`
}

// Rewriting holds the settings of compaction and of the removal of snapshots and orphans.
type Rewriting struct {
	CompactEnable, DeleteEnable, CowCompactEnable, CompactStrategy string `json:",omitempty"`
	MinInputFiles, TargetFileSizeBytes, RetainLast, BeforeDays     int64  `json:",omitempty"`
	ExpiredSnapshotsIntervalMin, RemoveOrphanIntervalMin           int64  `json:",omitempty"`

	SortOrders []struct{ Column, SortDirection, NullOrder string } `json:",omitempty"`
}

// Lifecycle removes rows whose ExpiredField is more than Expiration days old.
type Lifecycle struct {
	LifecycleEnable, ExpiredField, ExpiredFieldFormat string `json:",omitempty"`
	Expiration                                        int64  `json:",omitempty"`
}

// String describes the optimizer's state.
func (p Policy) String() string {
	if p.Written.WrittenEnable != Enable {
		return "off"
	}
	var engines []string
	for _, r := range p.Resources {
		engines = append(engines, r.Name)
	}
	state := fmt.Sprintf("on, with engine %q", strings.Join(engines, ", "))
	if l := p.Lifecycle; l.LifecycleEnable == Enable {
		state += fmt.Sprintf(" and a lifecycle of %d days by %q", l.Expiration, l.ExpiredField)
	}
	return state
}

func (c *Client) policyCall(ctx context.Context, action string, name lake.Name, request fields, reply any) error {
	caller, err := c.API.Caller(ctx)
	if err != nil {
		return err
	}
	request["BaseInfo"] = fields{"Uin": caller.AccountID, "PolicyType": "Table", "Catalog": c.Catalog, "Database": name.Namespace, "Table": name.Table}
	return c.API.Call(ctx, tencent.DLC, action, fields{"SmartPolicy": request}, reply)
}

// OptimizerPolicy returns a table's policy.
func (c *Client) OptimizerPolicy(ctx context.Context, name lake.Name) (Policy, error) {
	var reply struct{ SmartOptimizerPolicy Policy }
	err := c.policyCall(ctx, "GetOptimizerPolicy", name, fields{}, &reply)
	return reply.SmartOptimizerPolicy, err
}

// SetOptimizerPolicy replaces a table's policy.
func (c *Client) SetOptimizerPolicy(ctx context.Context, name lake.Name, p Policy) error {
	return c.policyCall(ctx, "SetOptimizerPolicy", name, fields{"Policy": p}, nil)
}

// SparkEngineKind returns SQL or JobEngine for the Spark engine of a name, or "" if there is none.
func (c *Client) SparkEngineKind(ctx context.Context, name string) (string, error) {
	engine, err := c.findEngine(ctx, name)
	return engine.kind, err
}
