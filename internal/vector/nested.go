package vector

import (
	"errors"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// nested converts a value other than null into a struct, list or map.
func (c *Converter) nested(n *node, value []byte) error {
	if value[0] == '"' {
		// CSV cells and JSON columns carry nested values as text.
		text, err := jsonscan.Text(value)
		if err == nil && len(text) == 0 {
			n.AppendNull()
			return nil
		}
		if end, err := jsonscan.End(text, 0); err == nil && end == len(text) {
			value = text
		}
	}
	var err error
	switch opener := value[0]; {
	case n.Kind == Struct && opener == '{':
		return c.object(n, value, AbsentIsNull)
	case n.Kind == List && opener == '[':
		err = jsonscan.Elements(value, func(element []byte) error { return c.element(n.children[0], element) })
	case n.Kind == Map && opener == '{':
		err = jsonscan.Members(value, func(name, element []byte) error {
			return c.entry(n, jsonscan.Quote(nil, name), element)
		})
	case n.Kind == Map && opener == '[':
		err = jsonscan.Elements(value, func(pair []byte) error { return c.pair(n, pair) })
	case n.Kind == List:
		return n.valueError(value, errors.New("it is not an array"))
	default:
		return n.valueError(value, errors.New("it is not an object"))
	}
	if err == nil && n.Kind == Map && repeatsKey(n.Vector) {
		err = n.valueError(value, errors.New("a key appears twice"))
	}
	if err == nil {
		n.Seal()
	}
	return err
}

func (c *Converter) entry(n *node, key, value []byte) error {
	if err := c.value(n.children[0], key); err != nil {
		return err
	}
	return c.element(n.children[1], value)
}

func (c *Converter) element(n *node, value []byte) error {
	if err := c.countCells(n); err != nil {
		return err
	}
	return c.value(n, value)
}

// pair reads a map entry spelled [key, value], as Kafka Connect does when keys are not strings.
func (c *Converter) pair(n *node, pair []byte) error {
	var parts [][]byte
	err := jsonscan.Elements(pair, func(part []byte) error { parts = append(parts, part); return nil })
	if err != nil || len(parts) != 2 {
		return n.valueError(pair, errors.New("a map is an object, or an array of [key, value] pairs"))
	}
	return c.entry(n, parts[0], parts[1])
}

// repeatsKey reports whether the map value being appended has a key twice, which Spark refuses to read.
func repeatsKey(v *Vector) bool {
	keys, start := v.Children[0], v.offsets[v.Len()]
	if keys.Len()-start < 2 {
		return false
	}
	seen := make(map[string]struct{}, keys.Len()-start)
	for i := start; i < keys.Len(); i++ {
		seen[string(keys.AppendKey(nil, i))] = struct{}{}
	}
	return len(seen) < keys.Len()-start
}
