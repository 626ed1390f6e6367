package dlc

import (
	"maps"
	"slices"
)

// The structures below follow the API model of version 2021-01-25. They hold only the fields that Tencent's
// metastore client sends, and those that a new table needs.

type dmsTable struct {
	Name, Type             string
	Asset                  *asset
	Columns, PartitionKeys []dmsColumn
}

// assetCatalog is the Catalog of every table's asset, whichever of the account's catalogs holds the table.
const assetCatalog = "hive"

type asset struct {
	Catalog string
	Owner   *string `json:",omitempty"`
	Params  pairs
}

type storage struct{ Location, InputFormat, OutputFormat, SerdeLib string }

type dmsColumn struct {
	Name, Type  string
	Description string `json:",omitempty"`
}

type pair struct{ Key, Value string }

type pairs []pair

func toPairs(m map[string]string) pairs {
	p := pairs{}
	for _, key := range slices.Sorted(maps.Keys(m)) {
		p = append(p, pair{key, m[key]})
	}
	return p
}

func (p pairs) toMap() map[string]string {
	m := make(map[string]string, len(p))
	for _, kv := range p {
		m[kv.Key] = kv.Value
	}
	return m
}
