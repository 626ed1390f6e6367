package shim

import (
	"bytes"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Body returns a message's JSON. Benthos spells a structured message as nothing if it holds a NaN, and replaces the
// bytes of its text that are not UTF-8, both without an error. Such a message is spelled here instead.
func Body(msg *service.Message) ([]byte, error) {
	body, err := msg.AsBytes()
	if !msg.HasStructured() || err == nil && len(body) > 0 && !bytes.Contains(body, []byte(`\ufffd`)) {
		return body, err
	}
	value, err := msg.AsStructured()
	if err != nil {
		return nil, err
	}
	return vector.AppendValue(nil, value)
}
