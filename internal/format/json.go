package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

func isObject(value []byte) bool { return len(value) > 0 && value[0] == '{' }
func isArray(value []byte) bool  { return len(value) > 0 && value[0] == '[' }
func isString(value []byte) bool { return len(value) > 0 && value[0] == '"' }
func isNumber(value []byte) bool { return len(value) > 0 && (value[0] == '-' || value[0]-'0' <= 9) }

// object returns a value if it is an object, and otherwise nil.
func object(value []byte) []byte {
	if !isObject(value) {
		return nil
	}
	return value
}

// bytesOf returns a string's value, or a number's or a boolean's text. It is empty for null and for broken text.
func bytesOf(value []byte) []byte {
	text, err := jsonscan.Text(value)
	if err != nil || jsonscan.IsNull(value) {
		return nil
	}
	return text
}

func textOf(value []byte) string { return string(bytesOf(value)) }

// namesOf returns the strings of an array that has been scanned already.
func namesOf(array []byte) []string {
	var names []string
	for _, value := range elementsOf(array) {
		names = append(names, textOf(value))
	}
	return names
}

var errFound = errors.New("found")

// member returns the value of an object's member, or nil if there is none.
func member(object []byte, want string) (found []byte) {
	if !isObject(object) {
		return nil
	}
	_ = jsonscan.Members(object, func(name, value []byte) error {
		if string(name) != want {
			return nil
		}
		found = value
		return errFound
	})
	return found
}

// separate adds a comma to an object or array under construction, unless it is empty.
func separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

func appendMember[T string | []byte](dst []byte, name T, value []byte) []byte {
	return append(append(jsonscan.Quote(separate(dst), name), ':'), value...)
}

// mapMembers appends an object with each value replaced by what f returns. A nil result drops the member.
func mapMembers(dst, object []byte, f func(name, value []byte) ([]byte, error)) ([]byte, error) {
	dst = append(dst, '{')
	err := jsonscan.Members(object, func(name, value []byte) error {
		value, err := f(name, value)
		if value != nil {
			dst = appendMember(dst, name, value)
		}
		return err
	})
	return append(dst, '}'), err
}

// apply rewrites a value inside another, where the converter does not reach.
func apply(rewrite change.Rewrite, value []byte) ([]byte, error) {
	if rewrite == nil || jsonscan.IsNull(value) {
		return value, nil
	}
	return rewrite(nil, value)
}

// eachElement returns a rewrite of an array, which applies rewrite(i) to its element i.
func eachElement(rewrite func(i int) change.Rewrite) change.Rewrite {
	return func(buf, array []byte) ([]byte, error) {
		if !isArray(array) {
			return array, nil
		}
		buf = append(buf, '[')
		i := 0
		err := jsonscan.Elements(array, func(value []byte) error {
			value, err := apply(rewrite(i), value)
			buf = append(separate(buf), value...)
			i++
			return err
		})
		return append(buf, ']'), err
	}
}

// eachMember returns a rewrite of an object, which applies rewrite(name) to each member.
func eachMember(rewrite func(name []byte) change.Rewrite) change.Rewrite {
	return func(buf, object []byte) ([]byte, error) {
		if !isObject(object) {
			return object, nil
		}
		return mapMembers(buf, object, func(name, value []byte) ([]byte, error) { return apply(rewrite(name), value) })
	}
}

// elementsOf returns the elements of an array that has been scanned already. Any other value has none.
func elementsOf(array []byte) (elements [][]byte) {
	// An array that starts and ends with an object, and has no other opening brace, holds that object alone.
	if bytes.HasPrefix(array, []byte("[{")) && bytes.HasSuffix(array, []byte("}]")) && bytes.IndexByte(array[2:], '{') < 0 {
		return [][]byte{array[1 : len(array)-1]}
	}
	if isArray(array) {
		_ = jsonscan.Elements(array, func(value []byte) error {
			elements = append(elements, value)
			return nil
		})
	}
	return elements
}

// overlay returns the members of top, then those of base that top lacks. It is nil if either is no object.
func overlay(base, top []byte) []byte {
	if !isObject(base) || !isObject(top) {
		return nil
	}
	covered := nameSet{names: make([][]byte, 0, fewNames)}
	if visitMembers(top, func(name, _ []byte) { covered.names = append(covered.names, name) }) != nil {
		return top
	}
	both := bytes.TrimSpace(append(make([]byte, 0, len(base)+len(top)), top[:len(top)-1]...))
	err := visitMembers(base, func(name, value []byte) {
		if !covered.has(name) {
			both = appendMember(both, name, value)
		}
	})
	if err != nil {
		return base // For the converter to refuse.
	}
	return append(both, '}')
}

// fewNames is as many names as are quicker to search than to put in a map.
const fewNames = 16

// nameSet holds an object's names. It is quickest when asked about them in their own order.
type nameSet struct {
	names [][]byte
	next  int
	many  map[string]bool
}

func (s *nameSet) has(name []byte) bool {
	switch {
	case s.next < len(s.names) && bytes.Equal(s.names[s.next], name):
		s.next++
		return true
	case len(s.names) <= fewNames:
		return slices.ContainsFunc(s.names, func(own []byte) bool { return bytes.Equal(own, name) })
	case s.many == nil:
		s.many = make(map[string]bool, len(s.names))
		for _, own := range s.names {
			s.many[string(own)] = true
		}
	}
	return s.many[string(name)]
}

// operationOf looks a string up among operations whose names are in upper case.
func operationOf(operations map[string]change.Op, value []byte) (change.Op, bool) {
	name := bytesOf(value)
	op, known := operations[string(name)]
	if !known {
		op, known = operations[string(bytes.ToUpper(name))]
	}
	return op, known
}

// visitMembers calls visit with the name and raw value of each member of an object.
func visitMembers(record []byte, visit func(name, value []byte)) error {
	if !isObject(record) {
		return fmt.Errorf("a record must be a JSON object, and this is not: %s", jsonscan.Excerpt(record))
	}
	return jsonscan.Members(record, func(name, value []byte) error {
		visit(name, value)
		return nil
	})
}

// twoMembers returns the values of two members, and whether the object has two members and no more.
func twoMembers(object []byte, first, second string) (a, b []byte, ok bool) {
	members := 0
	err := jsonscan.Members(object, func(name, value []byte) error {
		members++
		switch string(name) {
		case first:
			a = value
		case second:
			b = value
		}
		return nil
	})
	return a, b, err == nil && members == 2
}
