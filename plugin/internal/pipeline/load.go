package pipeline

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// Load reads a configuration file and further files of resources as the run command does: with
// environment variables filled in, and refusing what Benthos's linter refuses.
func Load(path string, resources ...string) (*Pipeline, error) {
	whole := &Pipeline{}
	for _, file := range append([]string{path}, resources...) {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if err := lint(file, text); err != nil {
			return nil, err
		}
		if err := whole.addText(text); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return whole, nil
}

// interpolate fills in environment variables. Only Benthos's stream builder does that, and it blanks every
// secret field in what it gives back. So the file passes through it as the text of one plain field.
func interpolate(text []byte) ([]byte, error) {
	indented := strings.ReplaceAll("\n"+strings.TrimPrefix(string(text), "\uFEFF"), "\n", "\n    ")
	builder := service.NewStreamBuilder()
	if err := builder.SetYAML("http:\n  address: |2" + indented); err != nil {
		return nil, err
	}
	filled, err := builder.AsYAML()
	if err != nil {
		return nil, err
	}
	var carrier struct{ HTTP struct{ Address string } }
	err = yaml.Unmarshal([]byte(filled), &carrier)
	return []byte(carrier.HTTP.Address), err
}

// lint also finds unset environment variables, which the stream builder takes as empty.
func lint(file string, text []byte) error {
	lints, err := schema().NewStreamConfigLinter().LintYAML(text)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	var errs []error
	for _, l := range lints {
		errs = append(errs, fmt.Errorf("%s:%d: %s", file, l.Line, l.What))
	}
	return errors.Join(errs...)
}

// FromParsed reads the configuration that the run command is about to start.
func FromParsed(conf *service.ParsedConfig) (*Pipeline, error) {
	root, err := conf.FieldAny()
	if err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(root)
	if err != nil {
		return nil, err
	}
	return walk(text)
}

func schema() *service.ConfigSchema { return service.GlobalEnvironment().FullConfigSchema("", "") }

func walk(text []byte) (*Pipeline, error) {
	var root struct {
		Pipeline struct {
			Threads    int
			Processors []any
		}
	}
	if err := yaml.Unmarshal(text, &root); err != nil {
		return nil, err
	}
	p := &Pipeline{Parallel: root.Pipeline.Threads != 1 && len(root.Pipeline.Processors) > 0}
	lists := map[string]*[]Component{"input": &p.Inputs, "output": &p.Outputs, "processor": &p.processors, "scanner": &p.scanners}
	// The walk goes depth first, so the inputs and outputs around a component come before it.
	var around []Component
	err := schema().NewStreamConfigWalker().WalkComponentsYAML(text, func(w *service.WalkedComponent) error {
		p.Buffered = p.Buffered || w.ComponentType == "buffer" && w.Name != "none"
		list := lists[w.ComponentType]
		if list == nil {
			return nil
		}
		around = slices.DeleteFunc(around, func(outer Component) bool { return !strings.HasPrefix(w.Path, outer.Path+".") })
		config, err := w.ConfigAny()
		fields, _ := config.(map[string]any)
		c := Component{Name: w.Name, Label: w.Label, Path: w.Path, config: fields[w.Name], within: slices.Clone(around)}
		*list = append(*list, c)
		if w.ComponentType == "input" || w.ComponentType == "output" {
			around = append(around, c)
		}
		return err
	})
	return p, err
}
