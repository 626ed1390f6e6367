package status

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/register"
)

const (
	version = 1
	// The keys of a status table's snapshot summary.
	versionKey  = "dlc-connect.status.version"
	documentKey = "dlc-connect.status.document"

	// maxOpen bounds the requests that wait for a pipeline.
	maxOpen = 1000
	// awaitPeriod is how often a command looks for its answer.
	awaitPeriod = 250 * time.Millisecond
)

// Place is where a pipeline's status and requests are kept: a register beside its position.
type Place struct {
	Catalog   lake.Catalog
	Namespace string
	Pipeline  string
}

// Name returns the name of the pipeline's status table.
func (p Place) Name() lake.Name {
	return lake.Name{Namespace: p.Namespace, Table: "status_" + register.Slug(p.Pipeline)}
}

func (p Place) open(ctx context.Context) (*lake.Table, error) {
	t, err := register.Load(ctx, p.Catalog, p.Name())
	if errors.Is(err, lake.ErrNoTable) {
		return p.Catalog.Create(ctx, p.Name(), register.Definition(p.Pipeline, "What `dlc-connect status` shows of a pipeline, and the requests made to it."))
	}
	return t, err
}

func parse(t *lake.Table) (*document, error) {
	d := &document{}
	summary := register.Read(t, versionKey)
	if summary == nil {
		return d, nil
	}
	if found := summary[versionKey]; found != strconv.Itoa(version) {
		return nil, fault.Refuse("%s has version %s, and this program reads version %d: run a newer release", t.Name, found, version)
	}
	text, err := register.Unpack(summary[documentKey])
	if err == nil {
		err = json.Unmarshal(text, d)
	}
	if err != nil {
		return nil, fault.Refuse("%s is damaged, so drop it and the pipeline will make it anew: %w", t.Name, err)
	}
	return d, nil
}

// read returns an empty document if the pipeline has never run.
func (p Place) read(ctx context.Context) (*document, error) {
	t, err := register.Load(ctx, p.Catalog, p.Name())
	if errors.Is(err, lake.ErrNoTable) {
		return &document{}, nil
	}
	if err != nil {
		return nil, err
	}
	return parse(t)
}

// update edits the document and swaps it in. The edit is repeated after any failure, even one whose commit landed.
func (p Place) update(ctx context.Context, edit func(*lake.Table, *document) error) error {
	return fault.Policy{}.Do(ctx, func() error {
		t, err := p.open(ctx)
		if err != nil {
			return err
		}
		d, err := parse(t)
		if err != nil {
			return err
		}
		if err := edit(t, d); err != nil {
			return err
		}
		text, err := json.Marshal(d)
		if err != nil {
			return err
		}
		_, err = register.Write(ctx, p.Catalog, t, iceberg.Properties{versionKey: strconv.Itoa(version), documentKey: register.Pack(text)})
		return err
	})
}

// Ask leaves a request for the pipeline, whether or not it runs, and returns the ID that it has given it.
func (p Place) Ask(ctx context.Context, r Request) (id uint64, err error) {
	e := entry{Token: uuid.NewString(), Kind: r.Kind, Namespace: r.Target.Namespace, Table: r.Target.Table}
	for _, s := range r.Sources {
		e.Sources = append(e.Sources, [2]string{s.Database, s.Name})
	}
	err = p.update(ctx, func(t *lake.Table, d *document) error {
		if i := slices.IndexFunc(d.Requests, func(other entry) bool { return other.Token == e.Token }); i >= 0 {
			e.ID = d.Requests[i].ID
			return nil
		}
		if len(d.waiting(p.Pipeline)) >= maxOpen {
			return fault.Refuse("%d requests are waiting already: start the pipeline", maxOpen)
		}
		if len(r.Keys) > 0 {
			// Table buckets take only the endings that Iceberg's writers use.
			e.KeysFile = lake.Join(t.Metadata.Location(), "metadata", "_keys-"+e.Token+".stats")
			if err := t.Store.Put(ctx, e.KeysFile, []byte(register.Pack(bytes.Join(r.Keys, []byte{'\n'})))); err != nil {
				return err
			}
		}
		// Ids follow the clock, so that they keep growing if the table is dropped.
		d.LastID = max(d.LastID+1, uint64(time.Now().UnixMilli()))
		e.ID = d.LastID
		d.Requests = append(d.Requests, e)
		return nil
	})
	if err != nil {
		return 0, fmt.Errorf("leave the request in %s: %w", p.Name(), err)
	}
	return e.ID, nil
}

func readKeys(ctx context.Context, store lake.Store, file string) ([][]byte, error) {
	packed, err := store.Get(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Refuse("the request's keys are gone from %s: make it again", file)
	}
	if err != nil {
		return nil, err
	}
	text, err := register.Unpack(string(packed))
	if err != nil {
		return nil, fault.Refuse("the request's keys in %s are damaged: %w", file, err)
	}
	return bytes.Split(text, []byte{'\n'}), nil
}

// ErrNotRunning says that a request waits for the pipeline's next start.
var ErrNotRunning = errors.New("the pipeline is not running")

// Await returns nil once the pipeline has carried a request out, and a fault.Refusal if it will not.
// The request stands after ErrNotRunning, and if ctx ends.
func (p Place) Await(ctx context.Context, id uint64) error {
	for {
		var d *document
		err := fault.Policy{}.Do(ctx, func() (err error) {
			d, err = p.read(ctx)
			return err
		})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(d.Requests, func(e entry) bool { return e.ID == id })
		switch {
		case i < 0:
			return fault.Refuse("the request is no longer in %s", p.Name())
		case !d.Requests[i].open() && d.Requests[i].refusal() != "":
			return fault.Refuse("%s", d.Requests[i].refusal())
		case !d.Requests[i].open():
			return nil
		case d.running(time.Now()) == 0:
			return ErrNotRunning
		}
		if err := fault.Sleep(ctx, awaitPeriod); err != nil {
			return err
		}
	}
}
