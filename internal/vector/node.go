package vector

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// node is a vector together with what a Converter knows about it. The nodes form a tree, as the vectors do.
type node struct {
	*Vector
	index    int
	path     string
	children []*node
	byName   map[string]*node // By lower-case name.
	rewrite  change.Rewrite
	// constant, if set, is the column's value in Options.Defaults.
	constant []byte
	// sparse, if set, is the sparse vector that wraps this one and takes its place in the parent.
	sparse *Vector
	// padded lists the children that are not sparse, and so need a null when a row leaves them out.
	padded []*node
	// cells is how many vectors a null adds to.
	cells int
	// precision is the n of TIME(n) or TIMESTAMP(n) in `columns`, or -1.
	precision int
	inKey     bool
	// mayBeText marks a column of numbers whose type was only inferred, so that a string such as "007" may be meant as text.
	mayBeText bool
	// Rows tend to repeat the last row's member order, so each node remembers how its name was spelled
	// and which member came next. A match then costs one comparison and no look-up.
	token       token
	first, next *node
	// key is room for the quoted key of a map entry.
	key []byte
}

func newNode(v *Vector, index int, path string) *node {
	n := &node{Vector: v, index: index, path: path, byName: map[string]*node{}, cells: 1, precision: -1}
	for i, child := range v.Children {
		c := newNode(child, i, strings.TrimPrefix(path+"."+child.Field.Name, "."))
		n.children = append(n.children, c)
		n.byName[strings.ToLower(child.Field.Name)] = c
		if v.Kind == Struct {
			n.cells += c.cells
		}
	}
	n.padded = n.children
	return n
}

// tokenBytes is the length of the longest token that the fast path compares.
const tokenBytes = 32

// A token is a quoted name and its colon, as text and as masked words.
type token struct {
	text        []byte
	words, mask [tokenBytes / 8]uint64
}

func (t *token) set(quoted []byte) {
	if len(t.text) == len(quoted)+1 && bytes.HasPrefix(t.text, quoted) {
		return
	}
	t.text = append(append(t.text[:0], quoted...), ':')
	for i := range t.words {
		t.words[i] = paddedWord(t.text, 8*i)
		t.mask[i] = lowBytes(max(len(t.text)-8*i, 0))
	}
}

// takesAsIs reports whether the value for a row of the node's struct can go straight to its vector: it needs no
// rewrite or position, and the row has not given one yet.
func (n *node) takesAsIs(row int) bool { return n.rewrite == nil && n.sparse == nil && n.Len() == row }

// find looks up the member whose name starts at b[i], and returns the index of its value.
func (n *node) find(b []byte, i int) (member *node, name []byte, value int, err error) {
	quoted, value, err := jsonscan.Name(b, i)
	if err == nil {
		name, err = jsonscan.Text(quoted)
	}
	if err != nil {
		return nil, nil, 0, err
	}
	member = n.byName[string(name)]
	if member == nil {
		member = n.byName[strings.ToLower(string(name))]
	}
	if member != nil {
		member.token.set(quoted)
	}
	return member, name, value, nil
}

func (n *node) valueError(value []byte, reason error) error {
	text := reason.Error()
	if !strings.Contains(text, "; ") {
		text += "; correct the value, or give the column a type that holds it (`columns` for a new table, a new column for an existing one)"
	}
	return fmt.Errorf("column %q (%s) cannot hold %s: %s", n.path, n.Field.Type, jsonscan.Excerpt(value), text)
}

// NullError says that a row has no value for a required column.
type NullError struct{ Column string }

func (e *NullError) Error() string {
	return fmt.Sprintf("column %q is NOT NULL, but the row has no value for it", e.Column)
}

func (n *node) nullError() error { return &NullError{Column: n.path} }
