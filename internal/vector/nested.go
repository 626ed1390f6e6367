package vector

import (
	"bytes"
	"errors"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// opensAt reports whether n is a struct and an object opens at b[i], or a list and an array does.
func (n *node) opensAt(b []byte, i int) bool {
	return i < len(b) && (n.Kind == Struct && b[i] == '{' || n.Kind == List && b[i] == '[')
}

// container scans and converts, in one pass, the struct or list that opens at b[i]. It returns the index after it,
// or -1 with a syntax error.
func (c *Converter) container(n *node, b []byte, i int) (int, error) {
	if n.Kind == Struct {
		return c.object(n, b, i, AbsentIsNull)
	}
	end, refusal := c.list(n, b, i)
	if refusal == nil {
		return end, nil
	}
	end, err := jsonscan.End(b, i)
	if err != nil {
		return -1, err
	}
	return end, refusal
}

// list reads the array that opens at b[i], and stops at the first error.
func (c *Converter) list(n *node, b []byte, i int) (int, error) {
	i = jsonscan.Space(b, i+1)
	for more := i >= len(b) || b[i] != ']'; more; {
		end, err := c.element(n.children[0], b, i)
		if err != nil {
			return -1, err
		}
		i = jsonscan.Space(b, end)
		if i >= len(b) || (b[i] != ',' && b[i] != ']') {
			return -1, jsonscan.SyntaxError(b, i, "a comma or ]")
		}
		more = b[i] == ','
		if more {
			i = jsonscan.Space(b, i+1)
		}
	}
	n.Seal()
	return i + 1, nil
}

// element reads the list element or map value at b[i], and returns the index after it.
func (c *Converter) element(n *node, b []byte, i int) (int, error) {
	if err := c.countCells(n); err != nil {
		return -1, err
	}
	if n.opensAt(b, i) {
		return c.container(n, b, i)
	}
	if end := appendFast(n.Vector, b, i, c.options.Zone); end >= 0 {
		return end, nil
	}
	end, err := jsonscan.End(b, i)
	if err != nil {
		return -1, err
	}
	return end, c.value(n, b[i:end])
}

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
	case n.opensAt(value, 0):
		_, err = c.container(n, value, 0)
		return err
	case n.Kind == Map && opener == '{':
		err = jsonscan.Members(value, func(name, element []byte) error {
			n.key = jsonscan.Quote(n.key[:0], name)
			return c.entry(n, n.key, element)
		})
	case n.Kind == Map && opener == '[':
		err = jsonscan.Elements(value, func(pair []byte) error { return c.pair(n, pair) })
	case n.Kind == List:
		return n.valueError(value, errors.New("it is not an array"))
	default:
		return n.valueError(value, errors.New("it is not an object"))
	}
	if err == nil && repeatsKey(n.Vector) {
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
	_, err := c.element(n.children[1], value, 0)
	return err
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
	// Comparing each pair of a few keys is quicker than making a set.
	if keys.Len()-start <= 8 && keys.Kind < Struct {
		for i := start; i < keys.Len(); i++ {
			for j := start; j < i; j++ {
				if bytes.Equal(keys.Bytes(i), keys.Bytes(j)) {
					return true
				}
			}
		}
		return false
	}
	seen := make(map[string]struct{}, keys.Len()-start)
	for i := start; i < keys.Len(); i++ {
		seen[string(keys.AppendKey(nil, i))] = struct{}{}
	}
	return len(seen) < keys.Len()-start
}
