package cli

import (
	"io"
	"strings"

	ucli "github.com/urfave/cli/v2"
)

const (
	tagline  = "Lands rows and database changes in Apache Iceberg tables, on Tencent Cloud DLC or another catalog"
	overview = `A pipeline is a Benthos configuration with the output dlc_iceberg:

  NAME check ./pipeline.yaml
  NAME run ./pipeline.yaml
  NAME status ./pipeline.yaml`
)

// introduce replaces Benthos's words at the top of the help, for which it has no option.
func introduce() {
	printHelp := ucli.HelpPrinter
	ucli.HelpPrinter = func(w io.Writer, template string, data any) {
		if app, ok := data.(*ucli.App); ok {
			app.Usage, app.Description = tagline, strings.ReplaceAll(overview, "NAME", app.Name)
		}
		printHelp(w, template, data)
	}
}
