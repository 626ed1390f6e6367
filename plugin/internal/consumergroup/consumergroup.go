// Package consumergroup is what commands need to know of a dlc_kafka input. It stands apart from that input, so that a
// binary without the input links no Kafka client.
package consumergroup

import (
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/pipeline"
)

// Input is the input's name, and Field its field that names the group.
const Input, Field = "dlc_kafka", "consumer_group"

// Name is the name of a consumer group.
type Name string

// Of returns the groups of a pipeline's dlc_kafka inputs, for a command that does not run it.
func Of(p *pipeline.Pipeline) (groups []Name, err error) {
	spec := service.NewConfigSpec().Field(service.NewStringField(Field))
	for _, component := range pipeline.Named(p.Inputs, Input) {
		conf, err := component.Parse(spec)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", component, err)
		}
		group, err := conf.FieldString(Field)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", component, err)
		}
		groups = append(groups, Name(group))
	}
	return groups, nil
}

// Status returns where the group's status is kept. It does not depend on the cluster, so commands need no broker.
func (n Name) Status(catalog lake.Catalog) status.Place {
	return status.Place{Catalog: catalog, Namespace: progress.DefaultNamespace, Pipeline: "kafka:" + string(n)}
}
