package vector

import (
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// adopt readies the columns for the rows of another shape.
func (c *Converter) adopt(shape *change.Shape) {
	if aliases := c.options.Aliases[shape.Table]; len(aliases)+len(c.aliases) > 0 {
		c.rename(aliases)
	}
	readings, ok := c.shapes[shape]
	if !ok {
		readings = c.readings(shape)
		c.shapes[shape] = readings
	}
	for i, n := range c.root.children {
		n.rewrite = readings[i].rewrite
		if c.options.Stated != nil {
			n.state(readings[i].stated)
		}
	}
	c.shape = shape
}

// A reading is how the rows of one shape spell a column.
type reading struct {
	rewrite change.Rewrite
	// stated is the type in `columns`, else the source's, else nil.
	stated iceberg.Type
}

func (c *Converter) readings(shape *change.Shape) []reading {
	readings := make([]reading, len(c.root.children))
	if shape.Untyped != nil {
		for i, n := range c.root.children {
			readings[i].rewrite = shape.Untyped(change.ColumnType{Type: n.Field.Type, Precision: n.precision})
		}
	}
	for _, field := range shape.Fields {
		if n := c.root.byName[strings.ToLower(field.Name)]; n != nil {
			readings[n.index] = reading{rewrite: field.Rewrite, stated: field.Type}
		}
	}
	for name, t := range c.options.Stated {
		if n := c.root.byName[name]; n != nil {
			readings[n.index].stated = t
		}
	}
	return readings
}

// rename points the names of the top-level members at their columns, and forgets how earlier rows spelled them.
func (c *Converter) rename(aliases map[string]int) {
	c.aliases, c.root.first = aliases, nil
	clear(c.root.byName)
	byID := make(map[int]*node, len(c.root.children))
	for _, n := range c.root.children {
		c.root.byName[strings.ToLower(n.Field.Name)], byID[n.Field.ID], n.next = n, n, nil
	}
	for name, id := range aliases {
		c.root.byName[strings.ToLower(name)] = byID[id]
	}
}
