package pipeline

import (
	"slices"
	"strings"
)

var (
	databases = []string{"dlc_mysql_cdc", "dlc_postgres_cdc"}
	// numbered lists this project's inputs, which number their messages and send a rejected one again.
	numbered = append([]string{"dlc_kafka"}, databases...)
	// sequenced lists the inputs whose messages say where they stand in their source.
	sequenced = append([]string{"kafka", "kafka_franz", "redpanda"}, numbered...)
)

// A way is the inputs or outputs that lead from the top of a pipeline to one of them, which comes last.
type way []Component

// ways returns each way to an input or output among all. A resource has one for each use of it.
func ways(all []Component, c Component, depth int) []way {
	own := append(slices.Clone(c.within), c)
	if c.Resource() == "" {
		return []way{own}
	}
	if depth > len(all) {
		return nil // The resources name one another in a circle.
	}
	var found []way
	for _, use := range Named(all, "resource") {
		if use.config != c.Resource() {
			continue
		}
		for _, outer := range ways(all, use, depth+1) {
			found = append(found, slices.Concat(outer, own))
		}
	}
	return found
}

// used leaves out the resources that the pipeline does not name.
func used(all []Component) []Component {
	return slices.DeleteFunc(slices.Clone(all), func(c Component) bool { return len(ways(all, c, 0)) == 0 })
}

// leaves leaves out the components that only wrap or name others.
func leaves(all []Component) []Component {
	return slices.DeleteFunc(slices.Clone(all), func(c Component) bool {
		wraps := slices.ContainsFunc(all, func(inner Component) bool { return slices.ContainsFunc(inner.within, c.is) })
		return wraps || c.Name == "resource"
	})
}

// Sources returns the inputs that read from outside.
func (p *Pipeline) Sources() []Component { return leaves(used(p.Inputs)) }

// IcebergOutputs returns the dlc_iceberg outputs that messages can reach.
func (p *Pipeline) IcebergOutputs() []Component { return Named(used(p.Outputs), OutputName) }

// Numbered reports whether every message comes from one of this project's inputs.
func (p *Pipeline) Numbered() bool {
	sources := p.Sources()
	return len(sources) > 0 && allNamed(sources, numbered...)
}

// MayEnd reports whether the inputs may run out of messages. A pipeline that cannot be seen is nil, and may.
func (p *Pipeline) MayEnd() bool {
	endless := func(c Component) bool {
		count, _ := c.field("count").(int)
		return slices.Contains(sequenced, c.Name) || strings.HasSuffix(c.Name, "_server") || c.Name == "generate" && count == 0
	}
	return p == nil || !slices.ContainsFunc(p.Sources(), endless) || anyNamed(used(p.Inputs), "sequence")
}

// ReadsDatabase reports whether some input is one of this project's database inputs.
func (p *Pipeline) ReadsDatabase() bool { return anyNamed(p.Sources(), databases...) }

// Unordered reports whether no input's messages say where they stand in their source.
func (p *Pipeline) Unordered() bool { return !anyNamed(p.Sources(), sequenced...) }
