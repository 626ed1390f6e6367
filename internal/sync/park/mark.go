package park

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/register"
)

// A pipeline's marks are in a register that no setting moves. They tell a process of the spools that it would not find.
const (
	markNamespace = "dlc_connect"
	marksKey      = "dlc-connect.parked.v1"
	// markPatience bounds each use of the register, since parking goes on without it.
	markPatience = 3 * time.Second
)

// mark says that a folder holds segments.
type mark struct {
	Target string `json:"target"`
	// Namespace and Home are the spool table's namespace and UUID.
	Namespace string `json:"namespace"`
	Home      string `json:"home"`
	// Branch and Routing are those of the output that made the spool. Routing is empty if another output may have the same.
	Branch  string `json:"branch"`
	Routing string `json:"routing"`
}

// marks is by the folder's URI.
type marks map[string]mark

func marksName(pipeline string) lake.Name {
	return lake.Name{Namespace: markNamespace, Table: "parked_" + register.Slug(pipeline)}
}

// readMarks returns no table if the pipeline has never had a mark.
func (p *Parking) readMarks(ctx context.Context, pipeline string) (*lake.Table, marks, error) {
	all := marks{}
	t, err := register.Load(ctx, p.Mirror.Catalog, marksName(pipeline))
	if errors.Is(err, lake.ErrNoTable) {
		return nil, all, nil
	}
	if err != nil {
		return nil, nil, err
	}
	summary := register.Read(t, marksKey)
	if summary == nil {
		return t, all, nil
	}
	text, err := register.Unpack(summary[marksKey])
	if err == nil {
		err = json.Unmarshal(text, &all)
	}
	return t, all, err
}

// editMarks changes a pipeline's marks. A failure is only logged.
func (p *Parking) editMarks(ctx context.Context, pipeline string, edit func(marks)) {
	p.marking.Lock()
	defer p.marking.Unlock()
	bounded, cancel := context.WithTimeout(ctx, markPatience)
	defer cancel()
	err := fault.Policy{}.Do(bounded, func() error {
		t, before, err := p.readMarks(bounded, pipeline)
		if err != nil {
			return err
		}
		after := maps.Clone(before)
		edit(after)
		if maps.Equal(before, after) {
			return nil
		}
		if t == nil {
			t, err = p.Mirror.Catalog.Create(bounded, marksName(pipeline), register.Definition(pipeline, "Which tables of a dlc-connect pipeline have a spool, and where."))
			if err != nil {
				return err
			}
		}
		text, _ := json.Marshal(after) // It holds only strings.
		_, err = register.Write(bounded, p.Mirror.Catalog, t, iceberg.Properties{marksKey: register.Pack(text)})
		return err
	})
	if err != nil && ctx.Err() == nil && p.refusals.Due(marksKey) {
		p.log.Warn(fmt.Sprintf("The list of spools in %s cannot be kept, so one that is moved or dropped may go unnoticed: %v", marksName(pipeline), err))
	}
}

// mark records that a folder holds a table's segments.
func (p *Parking) mark(ctx context.Context, f folder, target lake.Name) {
	m := mark{Target: target.String(), Namespace: p.Namespace, Home: f.home.Metadata.TableUUID().String(), Branch: p.Mirror.Branch}
	if others, known := p.Output.Routings(); known && !slices.Contains(others, p.Mirror.Routing) {
		m.Routing = p.Mirror.Routing
	}
	p.editMarks(ctx, f.pipeline, func(all marks) { all[f.uri] = m })
}

// unmark removes the marks of some of a lot's folders.
func (p *Parking) unmark(l *lot, folders []folder) {
	for _, f := range folders {
		p.editMarks(p.life, f.pipeline, func(all marks) { delete(all, f.uri) })
	}
	l.marked.Store(false)
}

// checkMarks refuses to go on without a spool that an earlier process has left. It refuses only on evidence, since
// the account need not be able to read the marks, nor a namespace that it no longer uses.
func (p *Parking) checkMarks(ctx context.Context, pipeline string) error {
	ctx, cancel := context.WithTimeout(ctx, markPatience)
	defer cancel()
	var all marks
	err := fault.Policy{}.Do(ctx, func() (err error) {
		_, all, err = p.readMarks(ctx, pipeline)
		return err
	})
	if err != nil {
		p.log.Debug("The list of spools cannot be read", "error", err)
	}
	for uri, m := range all {
		if m.Branch != p.Mirror.Branch {
			continue
		}
		if err := p.checkMark(ctx, pipeline, uri, m); err != nil {
			return err
		}
	}
	return nil
}

func (p *Parking) checkMark(ctx context.Context, pipeline, uri string, m mark) error {
	name := homeName(m.Namespace, pipeline)
	home, err := p.Mirror.Catalog.Load(ctx, name)
	if errors.Is(err, lake.ErrNoTable) || err == nil && home.Metadata.TableUUID().String() != m.Home {
		return fault.Refuse("table %s was parked, and its changes were in %s, which has been dropped: restore that, "+
			"or drop %s too and run `dlc-connect table reload CONFIG %[1]s` if its source is a database", m.Target, name, marksName(pipeline))
	}
	var files []file
	if err == nil {
		files, err = listFiles(ctx, home, uri)
	}
	if err == nil && len(files) == 0 {
		// The mark has outlived its spool.
		p.editMarks(ctx, pipeline, func(all marks) { delete(all, uri) })
	}
	if len(files) == 0 {
		return nil
	}
	if m.Namespace != p.Namespace {
		return fault.Refuse("table %s is parked, and its changes wait in %s: put back `spool_namespace: %s` until it has caught up", m.Target, name, m.Namespace)
	}
	if m.Routing == "" || m.Routing == p.Mirror.Routing {
		return nil
	}
	routings, known := p.Output.Routings()
	switch {
	case slices.Contains(routings, m.Routing):
		return fault.Refuse("table %s is parked, and its output has been moved: put back the order of the outputs until it has caught up", m.Target)
	case !known:
		return errors.New("another output has yet to connect")
	}
	return nil
}
