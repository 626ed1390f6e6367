package pipeline

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const fieldPack = "pack"

// PackField is the field of a component that can put many rows in a message.
func PackField() *service.ConfigField {
	return service.NewBoolField(fieldPack).
		Description("Whether to put many rows in each message, as JSON Lines, which is faster. Left unset, that is done where the " +
			"configuration shows that messages go straight to `dlc_iceberg`. It is never done where a processor is known to follow.").
		Optional().Advanced()
}

// PackWish returns the value of PackField, or nil if it is not set.
func PackWish(conf *service.ParsedConfig) (*bool, error) {
	if !conf.Contains(fieldPack) {
		return nil, nil
	}
	wish, err := conf.FieldBool(fieldPack)
	return &wish, err
}

// Packs reports whether an input should put many rows in a message. The user's wish, which is nil if there is
// none, counts only where nothing is known to need single rows. A pipeline that cannot be seen is nil.
func (p *Pipeline) Packs(wish *bool) bool {
	switch {
	case p != nil && p.needsSingleRows():
		return false
	case wish != nil:
		return *wish
	}
	return p.Direct()
}

// Direct reports whether messages are seen to go only to dlc_iceberg outputs, with nothing between that reads them.
func (p *Pipeline) Direct() bool {
	return p != nil && !p.needsSingleRows() && allNamed(used(p.Outputs), OutputName, "broker", "fallback", "resource", "retry")
}

// needsSingleRows reports whether something would look inside a message, or deal with its rows as one.
func (p *Pipeline) needsSingleRows() bool {
	judges := func(c Component) bool {
		check, _ := c.field("batching", "check").(string)
		policyCheck, _ := c.field("policy", "check").(string)
		joins, _ := c.field("sharded_join", "type").(string)
		return check != "" || policyCheck != "" || joins != "" && joins != "none"
	}
	ends := slices.Concat(used(p.Inputs), used(p.Outputs))
	return len(p.processors) > 0 || p.Buffered || p.Rejects() || anyNamed(ends, "switch", "read_until") || slices.ContainsFunc(ends, judges)
}

// Rejects reports whether an output may fail single messages. Benthos then fails their whole batch as it was read.
// A pipeline that cannot be seen is nil, and may.
func (p *Pipeline) Rejects() bool {
	if p == nil {
		return true
	}
	return slices.ContainsFunc(p.IcebergOutputs(), func(output Component) bool {
		routes, _ := output.field("routes").([]any)
		return slices.ContainsFunc(append([]any{output.config}, routes...), func(settings any) bool {
			return Component{config: settings}.field("on_bad_row") == "reject"
		})
	})
}

// PacksRecords reports whether a message may hold many Kafka records, and so have only their topic and partition as
// its metadata. A `count` in a batch policy is meant for records.
func (p *Pipeline) PacksRecords() bool {
	needsRecords := func(output Component) bool {
		count, _ := output.field("batching", "count").(int)
		if count > 0 || output.Name != OutputName {
			return count > 0
		}
		needs, err := needsOf(output)
		return err != nil || needs.Records
	}
	return p.Direct() && !slices.ContainsFunc(used(p.Outputs), needsRecords)
}
