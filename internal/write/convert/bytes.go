package convert

import (
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// bytesCheck refuses the bytes that a processor gives for a string column. They reach the converter as base64,
// which it cannot tell from text.
type bytesCheck struct {
	schema *iceberg.Schema
	// part is the last one that was looked at, and err what was found.
	part *part.Part
	err  error
}

func (c *bytesCheck) check(it part.Item) error {
	// A source that describes its values has said what their base64 means.
	if shape := it.Change().Shape; it.Hints == nil || shape.Fields != nil || shape.Untyped != nil {
		return nil
	}
	if it.Part != c.part {
		c.part, c.err = it.Part, nil
		it.Hints(c.look)
	}
	return c.err
}

func (c *bytesCheck) look(name string, t iceberg.Type) {
	if vector.KindOf(t) != vector.Binary {
		return
	}
	if field, _ := schema.Find(c.schema, name); vector.KindOf(field.Type) == vector.String {
		c.err = fmt.Errorf(`column %q is a string, and a processor has given it bytes: add .string() to the mapping for their text, or .encode("base64")`, field.Name)
	}
}
