package optimize

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/dlc"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

func (o *Optimizer) dlcResource(ctx context.Context) (dlc.Resource, error) {
	c := o.config.DLC
	kind, err := o.dlc.SparkEngineKind(ctx, c.Name)
	switch {
	case err != nil:
	case kind == "":
		err = fault.Refuse("the account sees no Spark engine named %q in this region; correct optimize.dlc.engine", c.Name)
	case kind != dlc.JobEngine && o.config.Lifecycle.Column != "":
		err = fault.Refuse("a lifecycle needs a Spark job engine, and %q is a SQL engine; name another in optimize.dlc.engine", c.Name)
	}
	return dlc.Resource{AttributionType: "group", ResourceType: kind, Name: c.Name, ResourceGroupName: c.ResourceGroup}, err
}

// setPolicy turns DLC's optimizer on for a table. What the settings say nothing of stays as it is.
func (o *Optimizer) setPolicy(ctx context.Context, p *pass) error {
	view := p.committer.View()
	if view.Property("lakehouse.storage.type") != "lakefs" {
		return fault.Refuse("%s is an external table, and DLC optimizes native ones only; set optimize.engine to embedded or spark", view.Name)
	}
	resource, err := o.dlcResource(ctx)
	if err != nil {
		return err
	}
	have, err := o.dlc.OptimizerPolicy(ctx, view.Name)
	if err != nil {
		return err
	}
	want, err := wantedPolicy(p, have, resource)
	if err != nil {
		return err
	}
	if !samePolicy(have, want) {
		if p.dryRun {
			o.log.Info(fmt.Sprintf("DLC's optimizer for %s is %s; it would be %s", view.Name, have, want))
			return nil
		}
		// DLC's deletes of old rows must not be taken for damage.
		if want.Lifecycle.LifecycleEnable == dlc.Enable {
			if err := p.setProperties(ctx, map[string]string{commit.AllowDeletesKey: "true"}); err != nil {
				return err
			}
		}
		err = o.dlc.SetOptimizerPolicy(ctx, view.Name, want)
		if err == nil {
			have, err = o.dlc.OptimizerPolicy(ctx, view.Name)
		}
		if err != nil {
			return err
		}
		if have.Written.WrittenEnable != dlc.Enable {
			return fault.Refuse("DLC accepted the policy, yet its optimizer for %s is %s; turn it on in the DLC console", view.Name, have)
		}
	}
	o.log.Info(fmt.Sprintf("DLC's optimizer for %s is %s", view.Name, have))
	_, err = p.committer.Refresh(ctx) // The policy is among the table's parameters.
	return err
}

func wantedPolicy(p *pass, want dlc.Policy, resource dlc.Resource) (dlc.Policy, error) {
	c, view := p.config, p.committer.View()
	want.Inherit, want.Resources, want.Written.WrittenEnable = "none", []dlc.Resource{resource}, dlc.Enable
	a := &want.Written.AdvancePolicy
	a.CompactEnable, a.DeleteEnable, a.MinInputFiles, a.TargetFileSizeBytes = dlc.Enable, dlc.Enable, int64(c.MinFiles), p.policy.target
	a.RetainLast, a.BeforeDays = int64(c.Snapshots.MinCount), int64(c.Snapshots.MaxAge/day)
	a.RemoveOrphanIntervalMin = int64(math.Ceil(c.Orphans.Interval.Minutes()))
	if !c.Lifecycle.Covers(view.Name) {
		return want, nil
	}
	field, err := c.Lifecycle.field(view)
	want.Lifecycle = dlc.Lifecycle{
		LifecycleEnable: dlc.Enable, Expiration: int64(c.Lifecycle.MaxAge / day), ExpiredField: field.Name, ExpiredFieldFormat: c.DLC.DateFormat,
	}
	return want, err
}

func samePolicy(have, want dlc.Policy) bool {
	resource := want.Resources[0]
	return have.Inherit == want.Inherit && have.Lifecycle == want.Lifecycle && reflect.DeepEqual(have.Written, want.Written) &&
		slices.ContainsFunc(have.Resources, func(r dlc.Resource) bool {
			return r.Name == resource.Name && (resource.ResourceGroupName == "" || r.ResourceGroupName == resource.ResourceGroupName)
		})
}
