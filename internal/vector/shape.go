package vector

import (
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// useShape sets each column's rewrite and stated type to those of another shape.
func (c *Converter) useShape(shape *change.Shape) {
	if aliases := c.options.Aliases[shape.Table]; len(aliases)+len(c.aliases) > 0 {
		c.rename(aliases)
	}
	formats, ok := c.shapes[shape]
	if !ok {
		formats = c.formats(shape)
		c.shapes[shape] = formats
	}
	for i, n := range c.root.children {
		n.rewrite = formats[i].rewrite
		if c.options.Stated != nil {
			n.setStated(formats[i].stated)
		}
	}
	c.shape = shape
}

// A columnFormat says how the rows of one shape spell a column.
type columnFormat struct {
	rewrite change.Rewrite
	// stated is the type in `columns`, else the source's, else nil.
	stated iceberg.Type
}

func (c *Converter) formats(shape *change.Shape) []columnFormat {
	formats := make([]columnFormat, len(c.root.children))
	if shape.Untyped != nil {
		for i, n := range c.root.children {
			formats[i].rewrite = shape.Untyped(change.ColumnType{Type: n.Field.Type, Precision: n.precision})
		}
	}
	for _, field := range shape.Fields {
		if n := c.root.byName[strings.ToLower(field.Name)]; n != nil {
			formats[n.index] = columnFormat{rewrite: field.Rewrite, stated: field.Type}
		}
	}
	for name, t := range c.options.Stated {
		if n := c.root.byName[name]; n != nil {
			formats[n.index].stated = t
		}
	}
	return formats
}

// rename points the names of the top-level members at their columns, and forgets how earlier rows spelled them.
func (c *Converter) rename(aliases map[string]int) {
	c.aliases = aliases
	c.root.first = nil
	clear(c.root.byName)
	byID := make(map[int]*node, len(c.root.children))
	for _, n := range c.root.children {
		c.root.byName[strings.ToLower(n.Field.Name)] = n
		byID[n.Field.ID] = n
		n.next = nil
	}
	for name, id := range aliases {
		c.root.byName[strings.ToLower(name)] = byID[id]
	}
}
