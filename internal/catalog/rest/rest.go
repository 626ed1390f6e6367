// Package rest is a client of the Iceberg REST catalog protocol.
//
// Start at Catalog.commit. server.go tells apart the servers that need special care.
//
// iceberg-go's client is not used because it hides the credentials that a server hands out inside its own
// file access, which is registered for the whole process and knows nothing of COS.
package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/keys"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/bucket"
)

// Options say how to reach a catalog.
type Options struct {
	URL, Warehouse string
	Properties     map[string]string
	Auth           Auth
	// Region and Keys are for SigV4.
	Region    string
	Keys      keys.Source
	Timeout   time.Duration
	Transport http.RoundTripper

	// Storage is completed by what the server says about each table.
	Storage bucket.Options
	// Vended asks the server for storage keys, and prefers them to those of Storage.
	Vended bool
}

// Catalog is a lake.Catalog.
type Catalog struct {
	*server
	// expiries maps a table's name to its latest *expiry, until the outcome of that has been examined.
	expiries sync.Map
}

// Open asks the server for its configuration.
func Open(ctx context.Context, o Options) (*Catalog, error) {
	if _, err := remote.ParseURL("catalog.url", o.URL); err != nil {
		return nil, err
	}
	s := &server{options: o, properties: iceberg.Properties{}, client: client{
		http: &http.Client{Transport: o.Transport}, timeout: o.Timeout,
		header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"dlc-connect"}},
	}}
	var err error
	s.client.auth, err = newAuthenticator(o, s.client.http)
	if err != nil {
		return nil, err
	}
	if o.Vended {
		s.client.header.Set("X-Iceberg-Access-Delegation", "vended-credentials")
	}
	s.adopt(o.Properties)

	configURL := lake.Join(o.URL, "v1/config")
	if o.Warehouse != "" {
		configURL += "?warehouse=" + url.QueryEscape(o.Warehouse)
	}
	var config struct{ Defaults, Overrides map[string]string }
	if err := s.client.get(ctx, configURL, &config); err != nil {
		return nil, fmt.Errorf("get the catalog's configuration for catalog.url and catalog.warehouse: %w", err)
	}
	s.adopt(config.Defaults, o.Properties, config.Overrides)
	s.root = lake.Join(s.properties.Get("uri", o.URL), "v1", s.properties["prefix"])
	return &Catalog{server: s}, nil
}

// tableReply is the server's description of a table.
type tableReply struct {
	MetadataLocation   string            `json:"metadata-location"`
	Metadata           json.RawMessage   `json:"metadata"`
	Config             map[string]string `json:"config"`
	StorageCredentials []struct {
		Prefix string            `json:"prefix"`
		Config map[string]string `json:"config"`
	} `json:"storage-credentials"`
}

// table makes a store for the table unless it is given one.
func (c *Catalog) table(name lake.Name, reply *tableReply, store lake.Store) (*lake.Table, error) {
	meta, err := c.parseMetadata(reply.Metadata)
	if err != nil {
		return nil, fmt.Errorf("read the metadata of %s: %w", name, err)
	}
	t := &lake.Table{
		Name: name, Metadata: meta, MetadataLocation: reply.MetadataLocation, Store: store,
		ServerWritten: true, ServerCleans: inTableBucket(meta.Location()), Resettable: c.isNessie(),
	}
	if store == nil {
		t.Store = newStore(c.server, name, meta.Location(), reply)
		if t.ServerCleans {
			t.Store = tableBucket{t.Store}
		}
	}
	return t, nil
}

// Load implements lake.Catalog.
func (c *Catalog) Load(ctx context.Context, name lake.Name) (*lake.Table, error) {
	t, err := c.load(ctx, name)
	if err == nil {
		t, err = c.restoreRefs(ctx, t)
	}
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", name, err)
	}
	return t, nil
}

func (c *Catalog) load(ctx context.Context, name lake.Name) (*lake.Table, error) {
	var reply tableReply
	err := c.client.get(ctx, c.tableURL(name), &reply)
	if statusOf(err) == http.StatusNotFound {
		err = c.whyMissing(ctx, name, err)
	}
	if err == nil {
		err = c.checkPlanning(reply.Config)
	}
	if err != nil {
		return nil, err
	}
	return c.table(name, &reply, nil)
}

// whyMissing explains a 404. It asks for a view only once, since servers without views answer with all kinds of errors.
func (c *Catalog) whyMissing(ctx context.Context, name lake.Name, notFound error) error {
	if e, ok := errors.AsType[*statusError](notFound); ok && e.kind == "NoSuchIcebergTableException" {
		return lake.NotIceberg(name, "a table of another format")
	}
	ctx, cancel := context.WithTimeout(ctx, c.client.timeout)
	defer cancel()
	// Success is not enough: Glue answers 200 to calls that it does not know.
	var view struct{ Metadata json.RawMessage }
	err := c.client.call(ctx, http.MethodGet, c.namespaceURL(name.Namespace, "views", escape(name.Table)), nil, &view)
	if err == nil && view.Metadata != nil {
		return lake.NotIceberg(name, "a view")
	}
	return lake.ErrNoTable
}

// Commit implements lake.Catalog.
func (c *Catalog) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	t, err := c.commit(ctx, base, reqs, updates)
	if err == nil {
		t, err = c.restoreRefs(ctx, t)
	}
	if err != nil {
		return nil, fmt.Errorf("commit to %s: %w", base.Name, err)
	}
	return t, nil
}

func (c *Catalog) commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	spelled, expired, err := c.spell(base.Metadata, updates)
	if err != nil {
		return nil, err
	}
	request := map[string]any{
		"identifier":   identifier{Namespace: levels(base.Name.Namespace), Name: base.Name.Table},
		"requirements": append([]table.Requirement{table.AssertTableUUID(base.Metadata.TableUUID())}, reqs...),
		"updates":      spelled,
	}
	sent := &expiry{base: base, snapshots: expired}
	if len(expired) > 0 {
		c.expiries.Store(base.Name, sent)
	}
	var reply tableReply
	send := func() error { return c.client.post(ctx, c.tableURL(base.Name), request, &reply) }
	if isDirectoryTable(base) {
		err = underLock(ctx, c.server, base, send)
	} else {
		err = send()
	}
	if status := statusOf(err); status == http.StatusConflict || status == http.StatusNotFound {
		c.expiries.CompareAndDelete(base.Name, sent)
		return nil, fmt.Errorf("%w: %s", fault.ErrConflict, err.Error())
	}
	if err != nil {
		return nil, err
	}
	return c.table(base.Name, &reply, base.Store)
}

// Close implements lake.Catalog.
func (c *Catalog) Close() error {
	c.client.http.CloseIdleConnections()
	return nil
}
