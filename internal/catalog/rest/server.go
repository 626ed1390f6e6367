package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// server is a catalog's server: its addresses, its configuration and its peculiarities. It does not change once
// Open has returned.
type server struct {
	client  client
	options Options
	// root is the URL below which the namespaces are.
	root string
	// properties are the user's, merged with the server's.
	properties iceberg.Properties
}

// adopt merges properties, the later over the earlier.
func (s *server) adopt(layers ...map[string]string) {
	for _, layer := range layers {
		maps.Copy(s.properties, layer)
	}
	for key, value := range s.properties {
		if name, ok := strings.CutPrefix(key, "header."); ok {
			s.client.header.Set(name, value)
		}
	}
}

// joinLevels spells a namespace with the server's separator. Some servers turn away the default, a control character.
func (s *server) joinLevels(namespace string) string {
	separator, _ := url.PathUnescape(s.properties["namespace-separator"]) // One that is malformed counts as none.
	return strings.ReplaceAll(namespace, ".", cmp.Or(separator, "\x1f"))
}

func (s *server) namespaceURL(namespace string, below ...string) string {
	return lake.Join(s.root, append([]string{"namespaces", escape(s.joinLevels(namespace))}, below...)...)
}

func (s *server) tableURL(name lake.Name) string {
	return s.namespaceURL(name.Namespace, "tables", escape(name.Table))
}

// The rest of this file tells apart the servers that need special care. Each is known by what it shows, so users set nothing.

func (s *server) isNessie() bool { return s.properties.GetBool("nessie.is-nessie-catalog", false) }

func (s *server) isUnity() bool { return strings.Contains(s.root, "/unity-catalog/iceberg") }

var errUnityUpserts = fault.Refuse("Databricks reads no delete files of format V2, so its queries would show replaced and deleted rows: " +
	"set write_mode to append, or write to another catalog")

// parseMetadata reads every Nessie table as having gc.enabled=false, which is only a default there and can be missing
// from the reply to a commit. Nessie's other branches and earlier commits need files that the metadata does not name.
func (s *server) parseMetadata(data []byte) (table.Metadata, error) {
	meta, err := table.ParseMetadataBytes(data)
	if err != nil || !s.isNessie() || meta.Properties()["gc.enabled"] == "false" {
		return meta, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	properties := iceberg.Properties{}
	maps.Copy(properties, meta.Properties())
	properties["gc.enabled"] = "false"
	fields["properties"], err = json.Marshal(properties)
	if err != nil {
		return nil, err
	}
	data, err = json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return table.ParseMetadataBytes(data)
}

// checkPlanning refuses a server that forbids clients to read a table's manifests themselves.
func (s *server) checkPlanning(tableConfig iceberg.Properties) error {
	const key = "scan-planning-mode"
	if strings.EqualFold(tableConfig.Get(key, s.properties[key]), "server") {
		return fault.Refuse("the catalog sets %s to server, and dlc-connect must read manifests and data files itself: "+
			"have the catalog give this client the mode client, which may mean exempting it from row filters and column masks", key)
	}
	return nil
}

var numberedMetadata = regexp.MustCompile(`^v\d+(\.gz)?\.metadata\.json$`)

// isDirectoryTable reports whether the catalog takes a directory for the table, as SeaweedFS and Iceberg's Hadoop
// catalog do. They number its metadata files where others give each a unique name. Two commits that overlap can then
// both succeed and one be lost, and a drop deletes the directory whatever it asks for.
func isDirectoryTable(t *lake.Table) bool {
	return numberedMetadata.MatchString(path.Base(t.MetadataLocation))
}

// inTableBucket reports whether a location belongs to Amazon S3 Tables, for which AWS reserves this ending of a bucket's name.
func inTableBucket(location string) bool {
	rest, ok := strings.CutPrefix(location, "s3://")
	bucket, _, _ := strings.Cut(rest, "/")
	return ok && strings.HasSuffix(bucket, "--table-s3")
}

// tableBucket is the store of a table in S3 Tables, which refuses to list or delete files and removes unneeded ones itself.
type tableBucket struct{ lake.Store }

func (tableBucket) Remove(context.Context, ...string) error { return nil }

func (tableBucket) List(context.Context, string, func(lake.Object) error) error { return nil }
