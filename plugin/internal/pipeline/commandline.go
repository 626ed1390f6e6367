package pipeline

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Jeffail/gabs/v2"
	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// commandLine is what the arguments of Benthos's run and streams commands say about the configuration.
// Reading them a second time is a workaround, and package shim lists it with the others.
type commandLine struct {
	main      string
	resources []string
	overrides []string
	watches   bool
	// streams says that the command is streams, whose files and folders are among the operands.
	streams  bool
	operands []string
}

// parseCommandLine passes over flags that it does not know, since a program may add its own. The value of such a
// flag is then taken for an operand, and the configuration is the last of those.
func parseCommandLine(args []string) (c commandLine) {
	runs := false
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		flag, isFlag := strings.CutPrefix(arg, "-")
		name, value, joined := strings.Cut(strings.TrimPrefix(flag, "-"), "=")
		takesValue := slices.Contains(strings.Fields("c config o observability r resources s set e env-file t templates log.level"), name)
		if isFlag && takesValue && !joined && len(args) > 0 {
			value, args = args[0], args[1:]
		}
		switch {
		case !isFlag && (runs || c.streams):
			c.operands = append(c.operands, arg)
		case !isFlag:
			runs, c.streams = arg == "run", arg == "streams"
		case name == "c", name == "config", name == "o", name == "observability":
			c.main = value
		case name == "r", name == "resources":
			c.resources = append(c.resources, strings.Split(value, ",")...)
		case name == "s", name == "set":
			c.overrides = append(c.overrides, strings.Split(value, ",")...)
		case name == "w", name == "watcher":
			c.watches = true
		}
	}
	if runs && len(c.operands) > 0 {
		c.main = c.operands[len(c.operands)-1]
	}
	return c
}

// resourceFiles returns the files that hold resources, beside the pipeline's own.
func (c commandLine) resourceFiles() []string {
	files, _ := service.Globs(service.OSFS(), c.resources...)
	if c.streams && c.main != "" {
		files = append(files, c.main)
	}
	return files
}

// streamFile returns the file of the stream with the given id, or "". Benthos makes an id of the file's name, or of
// its path within a folder that is named.
func (c commandLine) streamFile(id string) (file string) {
	roots, _ := service.Globs(service.OSFS(), c.operands...)
	for _, root := range roots {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			name, _ := filepath.Rel(root, path)
			if name == "." {
				name = filepath.Base(path)
			}
			name = strings.TrimSuffix(strings.TrimSuffix(name, ".yaml"), ".yml")
			if err == nil && !entry.IsDir() && strings.ReplaceAll(name, string(filepath.Separator), "_") == id {
				file = path
			}
			return nil
		})
	}
	return file
}

// read adds the components of a file, with the overrides of --set.
func (p *Pipeline) read(file string, overrides ...string) error {
	// A pipe has given its text to Benthos already.
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return errors.Join(err, fs.ErrInvalid)
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return p.addText(text, overrides...)
}

func (p *Pipeline) addText(text []byte, overrides ...string) error {
	text, err := interpolate(text)
	if err != nil {
		return err
	}
	text, err = override(text, overrides)
	if err != nil {
		return err
	}
	more, err := walk(text)
	if err == nil {
		p.add(more)
	}
	return err
}

func override(text []byte, overrides []string) ([]byte, error) {
	if len(overrides) == 0 {
		return text, nil
	}
	root := map[string]any{}
	if err := yaml.Unmarshal(text, &root); err != nil {
		return nil, err
	}
	for _, setting := range overrides {
		path, spelling, _ := strings.Cut(setting, "=")
		var value any
		if err := yaml.Unmarshal([]byte(spelling), &value); err != nil {
			return nil, err
		}
		if _, err := gabs.Wrap(root).SetP(value, path); err != nil {
			return nil, err
		}
	}
	return yaml.Marshal(root)
}
