// Package cli adds this project's commands to a Benthos CLI.
//
// Start at Run. A new command is a file with a function like checkCommand, which calls command for the common flags,
// and a line in Run. It reads the configuration through call.pipeline and prints through call.print.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/redpanda-data/benthos/v4/public/service"
	ucli "github.com/urfave/cli/v2"

	_ "github.com/dlc-iceberg/dlc-connect/internal/heap" // It paces the garbage collector.
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/logs"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/pipeline"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

// Run is service.RunCLI with this project's commands. The process
// exits with status 1 if an input gave up on an error.
func Run(ctx context.Context, options ...service.CLIOptFunc) {
	var stop shim.Shutdown
	var http server
	introduce()
	options = append([]service.CLIOptFunc{
		service.CLIOptSetBinaryName("dlc-connect"),
		service.CLIOptSetProductName("dlc-connect"),
		service.CLIOptSetVersion(version()),
		service.CLIOptSetMainSchemaFrom(http.schema),
		service.CLIOptCustomRunFlags(nil, func(c *ucli.Context) error {
			http.readFlags(c)
			return reloadEnv(c)
		}),
		service.CLIOptOnConfigParse(func(conf *service.ParsedConfig) error {
			stop.Configure(conf)
			if err := http.guard(conf); err != nil {
				return err
			}
			showPostedStreams(conf)
			return showPipeline(conf)
		}),
		// Some libraries write to Go's default loggers.
		service.CLIOptOnLoggerInit(func(log *service.Logger) { slog.SetDefault(logs.Slog(log)) }),
		service.CLIOptOnStreamStart(func(streams *service.RunningStreamSummary) error {
			http.started(streams)
			stop.Listen()
			return nil
		}),
		service.CLIOptAddCommand(checkCommand()),
		service.CLIOptAddCommand(statusCommand()),
		service.CLIOptAddCommand(tableCommand()),
		service.CLIOptAddCommand(verifyCommand()),
		service.CLIOptAddCommand(optimizeCommand()),
	}, options...)
	service.RunCLI(ctx, append(options, service.CLIOptAddCommand(echoCommand(options)))...)
	if shim.Failed() {
		os.Exit(1)
	}
}

// version is what the go command stamped the program with: the tag or commit, and the commit's time.
func version() (name, date string) {
	name, date = "unknown", "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		name = info.Main.Version
		if i := slices.IndexFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "vcs.time" }); i >= 0 {
			date = info.Settings[i].Value
		}
	}
	return name, date
}

// A call is one run of a command.
type call struct {
	flags *ucli.Context
	// args are the arguments, of which the first is the configuration file.
	args []string
	json bool
	out  io.Writer
}

// command makes a command that takes CONFIG and then the named operands.
func command(name, operands, usage string, run func(context.Context, *call) error, flags ...ucli.Flag) *ucli.Command {
	argsUsage := strings.TrimSpace("CONFIG " + operands)
	return &ucli.Command{
		Name:            name,
		Usage:           usage,
		ArgsUsage:       argsUsage,
		HideHelpCommand: true,
		Flags: append(flags,
			&ucli.BoolFlag{Name: "json", Usage: "print JSON"},
			&ucli.StringFlag{Name: "output", Usage: "the `LABEL` or path of the dlc_iceberg output to use, if there are several"},
			&ucli.StringSliceFlag{Name: "resources", Aliases: []string{"r"}, Usage: "read further resources from `FILE`"},
			&ucli.StringSliceFlag{Name: "env-file", Aliases: []string{"e"}, Usage: "read environment variables from `FILE`"},
		),
		Action: func(c *ucli.Context) error {
			args := slices.DeleteFunc(c.Args().Slice(), func(arg string) bool { return arg == "--json" })
			if len(args) != len(strings.Fields(argsUsage)) {
				return fmt.Errorf("usage: %s [options] %s", c.Command.HelpName, argsUsage)
			}
			err := run(c.Context, &call{flags: c, args: args, json: c.Bool("json") || len(args) < c.NArg(), out: terminal{c.App.Writer}})
			if status, ok := errors.AsType[ucli.ExitCoder](err); ok {
				return ucli.Exit(escape(err.Error()), status.ExitCode())
			}
			if err != nil {
				return errors.New(escape(err.Error()))
			}
			return nil
		},
	}
}

// pipeline reads the configuration file.
func (c *call) pipeline() (*pipeline.Pipeline, error) {
	for _, file := range c.files("env-file") {
		if err := loadEnv(file); err != nil {
			return nil, fmt.Errorf("--env-file: %w", err)
		}
	}
	return pipeline.Load(c.args[0], c.files("resources")...)
}

// files expands the patterns in a flag. One that matches nothing stays, to be reported as a missing file.
func (c *call) files(flag string) (files []string) {
	for _, pattern := range c.flags.StringSlice(flag) {
		matches, _ := filepath.Glob(pattern)
		files = append(files, matches...)
		if len(matches) == 0 {
			files = append(files, pattern)
		}
	}
	return files
}

// print writes value as JSON if that was asked for, and else what forPeople writes.
func (c *call) print(value any, forPeople func(io.Writer)) error {
	if c.json {
		encoder := json.NewEncoder(c.out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	w := aligned(c.out)
	forPeople(w)
	return w.Flush()
}

func aligned(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }
