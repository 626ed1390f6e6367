// Package pipeline reads a pipeline's own YAML, for the commands and for components that must know what stands
// around them. It starts none of the pipeline.
//
// A command gets a Pipeline from Load, and a component from Around, which finds the files on the command line.
// fit.go decides which pipelines are refused, and pack.go whether a message may hold many rows.
package pipeline

import (
	"cmp"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// OutputName is the name of this project's output.
const OutputName = "dlc_iceberg"

// Pipeline is the components of a configuration, however deep in brokers, fallbacks and resources.
type Pipeline struct {
	Inputs, Outputs []Component
	// Parallel says that the pipeline section has processors and may run them on several threads.
	Parallel bool
	// Buffered says that the pipeline has a buffer.
	Buffered bool

	processors, scanners []Component
}

// Component is one input, output, processor or scanner.
type Component struct {
	// Name is the kind of component, such as dlc_iceberg.
	Name  string
	Label string
	// Path locates the component in its file, as in output.fallback.0.
	Path string

	config any
	// within lists the inputs or outputs that hold the component in its file, outermost first.
	within []Component
}

// String returns the component's label, or else its path.
func (c Component) String() string { return cmp.Or(c.Label, c.Path) }

// Parse returns the component's fields as its constructor would get them.
func (c Component) Parse(spec *service.ConfigSpec) (*service.ParsedConfig, error) {
	text, err := yaml.Marshal(c.config)
	if err != nil {
		return nil, err
	}
	return spec.ParseYAML(string(text), nil)
}

// field returns the value that the file gives to one of the component's fields, or nil.
func (c Component) field(path ...string) any {
	value := c.config
	for _, name := range path {
		fields, _ := value.(map[string]any)
		value = fields[name]
	}
	return value
}

// root returns the outermost component that holds c in its file, which may be c.
func (c Component) root() Component {
	if len(c.within) > 0 {
		return c.within[0]
	}
	return c
}

// Resource returns the label of the resource that is or holds the component, or "" if there is none.
func (c Component) Resource() string {
	if section, _, _ := strings.Cut(c.Path, "."); strings.HasSuffix(section, "_resources") {
		return c.root().Label
	}
	return ""
}

// is reports whether two values stand for one component. Resources in different files can have the same path.
func (c Component) is(other Component) bool {
	return c.Path == other.Path && c.Resource() == other.Resource()
}

// add takes in the components of a further file.
func (p *Pipeline) add(file *Pipeline) {
	p.Inputs = append(p.Inputs, file.Inputs...)
	p.Outputs = append(p.Outputs, file.Outputs...)
	p.processors = append(p.processors, file.processors...)
	p.scanners = append(p.scanners, file.scanners...)
	p.Parallel = p.Parallel || file.Parallel
	p.Buffered = p.Buffered || file.Buffered
}

// Named returns the components of one kind.
func Named(components []Component, name string) []Component {
	return slices.DeleteFunc(slices.Clone(components), func(c Component) bool { return c.Name != name })
}

// anyNamed reports whether some component is of one of the given kinds.
func anyNamed(components []Component, names ...string) bool {
	return slices.ContainsFunc(components, func(c Component) bool { return slices.Contains(names, c.Name) })
}

// allNamed reports whether every component is of one of the given kinds.
func allNamed(components []Component, names ...string) bool {
	return !slices.ContainsFunc(components, func(c Component) bool { return !slices.Contains(names, c.Name) })
}
