package dlc

import (
	"context"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/tencent"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// The generations of engines. The console calls a Native one a standard engine.
const (
	standard = "Native"
	superSQL = "SuperSQL"
)

type engine struct{ generation, kind string }

// findEngine returns the zero value if the account has no Spark engine of that name.
func (c *Client) findEngine(ctx context.Context, name string) (engine, error) {
	// One request lists one generation and one kind.
	for _, e := range []engine{{standard, JobEngine}, {standard, "SQL"}, {superSQL, JobEngine}, {superSQL, "SQL"}} {
		var reply struct {
			DataEngines []struct{ DataEngineName string }
		}
		err := c.API.Call(ctx, tencent.DLC, "DescribeDataEngines", fields{
			"EngineType": "spark", "EngineGeneration": e.generation, "EngineExecType": e.kind, "Limit": pageSize,
			"Filters": []fields{{"Name": "data-engine-name", "Values": []string{name}}},
		}, &reply)
		if err != nil {
			return engine{}, err
		}
		for _, found := range reply.DataEngines {
			if found.DataEngineName == name {
				return e, nil
			}
		}
	}
	return engine{}, nil
}

// CheckEngine says why Engine cannot run SQL tasks, or returns nil.
func (c *Client) CheckEngine(ctx context.Context) error {
	found, err := c.findEngine(ctx, c.Engine)
	switch {
	case err != nil:
		return err
	case found == engine{}:
		return fault.Refuse("the account sees no Spark engine named %q in this region; correct catalog.engine", c.Engine)
	case found == engine{superSQL, JobEngine}:
		return fault.Refuse("%q is a SuperSQL job engine, which takes no SQL tasks; "+
			"name a Spark SQL engine or a standard Spark engine in catalog.engine", c.Engine)
	}
	return nil
}

// The states in which a task has ended.
const (
	taskSucceeded = 2
	taskFailed    = -1
	taskCancelled = -3
)

const (
	// taskPatience leaves time for a suspended engine to start.
	taskPatience = 15 * time.Minute
	// cancelTimeout is short, since it holds up a stop.
	cancelTimeout = 3 * time.Second
)

var taskPolls = fault.Backoff{Initial: 50 * time.Millisecond, Max: 3 * time.Second}

// runTask runs a statement on Engine, and waits for its end. The statement must be safe to repeat.
// purpose completes "a task to".
func (c *Client) runTask(ctx context.Context, purpose, database, statement string) error {
	request := fields{
		"DataEngineName": c.Engine, "DatabaseName": database,
		"Task": fields{"SparkSQLTask": fields{"SQL": base64.StdEncoding.EncodeToString([]byte(statement))}},
	}
	if c.ResourceGroup != "" {
		request["ResourceGroupName"] = c.ResourceGroup
	}
	var task struct {
		ID string `json:"TaskId"`
	}
	if err := c.call(ctx, "CreateTask", request, &task); err != nil {
		if unfit := c.CheckEngine(ctx); fault.IsRefusal(unfit) && !tencent.IsDenied(unfit) {
			return unfit
		}
		return err
	}
	c.Log.Info(fmt.Sprintf("Waiting for DLC's engine %s to %s, in task %s", c.Engine, purpose, task.ID))
	if err := c.awaitTask(ctx, task.ID); err != nil {
		if ctx.Err() != nil {
			c.cancelTask(ctx, task.ID)
		}
		return fmt.Errorf("task %s on the engine %s, to %s: %w", task.ID, c.Engine, purpose, err)
	}
	return nil
}

// cancelTask keeps a task that nobody waits for from running once its engine has started.
func (c *Client) cancelTask(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	if err := c.API.Call(ctx, tencent.DLC, "CancelTask", fields{"TaskId": id}, nil); err != nil {
		c.Log.Warn(fmt.Sprintf("Task %s on DLC's engine %s was not cancelled, and may still run", id, c.Engine), "error", err)
	}
}

func (c *Client) awaitTask(ctx context.Context, id string) error {
	deadline := time.Now().Add(taskPatience)
	for poll := 0; time.Now().Before(deadline); poll++ {
		if err := fault.Sleep(ctx, taskPolls.After(poll)); err != nil {
			return err
		}
		var reply struct {
			TaskInfo struct {
				State         int
				OutputMessage string
			}
		}
		if err := c.API.Call(ctx, tencent.DLC, "DescribeTaskResult", fields{"TaskId": id}, &reply); err != nil {
			return err
		}
		switch reply.TaskInfo.State {
		case taskSucceeded:
			return nil
		case taskFailed:
			return fault.Refuse("it failed with %.500q: see the task in the DLC console, or create the table there", reply.TaskInfo.OutputMessage)
		case taskCancelled:
			return fault.Refuse("it was cancelled: let the next one run, or create the table in the DLC console")
		}
	}
	return fmt.Errorf("it has not ended in %s; see whether the engine is running", taskPatience)
}
