// Package keyindex finds the file and position of the row that has a key, so that an upsert can delete it by position.
//
// Start at Index in index.go. Index.Sync, in sync.go, brings an index to a version of the table, and Index.Find looks keys
// up. Whole numbers that a file holds in order are kept as runs (runs.go). Other keys start in a Map.
// Those that the budget has no room for spill to the Pebble database
// of a Pool (disk.go), where an index is also saved for the next start (saved.go).
//
// Map also serves the writer, and Values keeps other data by key in the same database.
package keyindex
