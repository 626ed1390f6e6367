package cli

import (
	"bytes"
	"encoding/json"
	"regexp"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// Benthos hides the fields that a component marks as secret. That leaves the entries of free maps, such as HTTP
// headers and table properties, and passwords within addresses, which are known here by their names and forms.

// scrubbed is Benthos's own word for a value that it hides.
const scrubbed = "!!!SECRET_SCRUBBED!!!"

var (
	secretName = regexp.MustCompile(`(?i)(authorization|cookie|password|passwd|secret|token|credentials?|signature|` +
		`(secret|access|account|private|api|sse)[-_.]?key)$`)
	userPassword   = regexp.MustCompile(`(://[^/@:\s]*:)\S*@`)
	secretArgument = regexp.MustCompile(`(?i)([?&;][\w.-]*(password|secret|token|signature|key)=)[^&;\s]+`)
)

// scrub returns the value of a setting as it may be shown.
func scrub(name, value string) string {
	if value != "" && secretName.MatchString(name) {
		return scrubbed
	}
	value = userPassword.ReplaceAllString(value, "${1}"+scrubbed+"@")
	return secretArgument.ReplaceAllString(value, "${1}"+scrubbed)
}

// scrubNode scrubs every value in a configuration. name is that of the field which holds the node.
func scrubNode(name string, node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && node.Tag != "!!bool" && node.Tag != "!!null" {
		if shown := scrub(name, node.Value); shown != node.Value {
			node.SetString(shown)
		}
	}
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode {
			scrubNode(name, child)
		} else if i%2 == 1 {
			scrubNode(node.Content[i-1].Value, child)
		}
	}
}

func scrubYAML(config []byte) ([]byte, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(config, &root); err != nil {
		return nil, err
	}
	scrubNode("", &root)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(&root)
	return out.Bytes(), err
}

// scrubJSON takes a configuration in JSON or YAML, and returns it in JSON.
func scrubJSON(config []byte) ([]byte, error) {
	text, err := scrubYAML(config)
	if err != nil {
		return nil, err
	}
	var value any
	if err := yaml.Unmarshal(text, &value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// scrubStream scrubs the streams API's description of a stream, in which Benthos hides nothing.
func scrubStream(description []byte) ([]byte, error) {
	var stream map[string]json.RawMessage
	if err := json.Unmarshal(description, &stream); err != nil {
		return nil, err
	}
	var config any
	if err := yaml.Unmarshal(stream["config"], &config); err != nil {
		return nil, err
	}
	text, err := service.GlobalEnvironment().FullConfigSchema("", "").NewStreamConfigMarshaller().SetScrubSecrets(true).AnyToYAML(config)
	if err != nil {
		return nil, err
	}
	stream["config"], err = scrubJSON([]byte(text))
	if err != nil {
		return nil, err
	}
	return json.Marshal(stream)
}
