package mirror_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
)

// model is a source table that writes its own script. Each row has the columns id and a, and then one value in each
// column that has been added.
type model struct {
	shape *change.Shape
	a     map[int]int
	added string
	log   script
	// states holds id and a of all the rows, as they were after each event.
	states []string
}

func (m *model) row(id int) string {
	if m.shape.Fields[1].Type == iceberg.PrimitiveTypes.String {
		return fmt.Sprintf(`{"id":%d,"a":"%d"%s}`, id, m.a[id], m.added)
	}
	return fmt.Sprintf(`{"id":%d,"a":%d%s}`, id, m.a[id], m.added)
}

func (m *model) rows() (rows []string) {
	for _, id := range slices.Sorted(maps.Keys(m.a)) {
		rows = append(rows, m.row(id))
	}
	return rows
}

var idAndA = regexp.MustCompile(`"id":(\d+),"a":"?(\d+)`)

func essence(rows string) string {
	var pairs []string
	for _, found := range idAndA.FindAllStringSubmatch(rows, -1) {
		pairs = append(pairs, found[1]+"="+found[2])
	}
	slices.Sort(pairs)
	return strings.Join(pairs, " ")
}

func (m *model) record(e event) {
	rows := strings.Join(m.rows(), " ")
	if e.ddl != nil {
		e.ddl.New, e.rows = m.shape, rows
	}
	m.log = append(m.log, e)
	m.states = append(m.states, essence(rows))
}

// alter makes one of the kinds of DDL that change stored rows.
func (m *model) alter(random *rand.Rand, upserts bool) {
	next, c := *m.shape, &change.SchemaChange{}
	next.Fields = slices.Clone(next.Fields)
	m.shape = &next
	switch kind := random.IntN(5); {
	case kind == 0 && next.Fields[1].Type != iceberg.PrimitiveTypes.String:
		next.Fields[1].Type = iceberg.PrimitiveTypes.String
		c.Filled = []string{"a"}
		if !upserts || random.IntN(2) == 0 {
			c.Lossless = c.Filled
		}
	case kind == 1 && upserts:
		next.Key = []string{"id", "a"}[:3-len(next.Key)]
	case kind == 2 && upserts && len(m.a) > 1:
		delete(m.a, slices.Min(slices.Collect(maps.Keys(m.a))))
		c.Rewritten = true
	default:
		name := fmt.Sprint("c", len(m.log))
		next.Fields = append(next.Fields, change.Field{Name: name, Type: iceberg.PrimitiveTypes.Int32})
		m.added += fmt.Sprintf(`,%q:7`, name)
		c.Filled = []string{name}
		if kind == 3 {
			c.Constants = map[string]string{name: "7"}
		}
	}
	m.record(event{ddl: c})
}

func TestEverySnapshotIsAStateOfTheSourceUnderRandomCrashes(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, s := rand.New(rand.NewPCG(seed, 1)), upserts()
			s.Changes = config.Policies{config.ChangeType: config.Reload}
			s.Encoding = []config.Encoding{config.Position, config.Equality}[seed%2]
			if seed%4 == 3 {
				s.Mode = config.Append
			}
			m := &model{shape: shape("t", "*id a"), a: map[int]int{1: 1, 2: 2}}
			m.record(event{ddl: &change.SchemaChange{}})
			for n := 3; n < 15; n++ {
				id := n
				if n%3 == 0 {
					m.alter(random, s.Upserts())
				} else if s.Upserts() && len(m.shape.Key) == 1 {
					id = random.IntN(n)
				}
				m.a[id] = n
				m.record(insert(m.row(id)))
			}

			catalog, crashes := laketest.Local(t), 0
			for !live(t, catalog, s, m.log, 3+random.IntN(8)+crashes) {
				crashes++
			}
			require.Positive(t, crashes)
			requireRows(t, catalog, "t", m.rows()...)
			at := 0
			for _, state := range history(t, catalog) {
				later := slices.Index(m.states[at:], essence(state))
				require.GreaterOrEqual(t, later, 0, "%s is none of %q", state, m.states[at:])
				at += later
			}
		})
	}
}
