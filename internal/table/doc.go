// Package table holds no code. The packages below it read and write one Iceberg table, and know nothing of
// sources, pipelines or the order of changes. Each imports only those listed before it:
//
//   - datafile encodes and decodes single Parquet files.
//   - commit reads a version of the table (View), makes new ones (Committer), and holds the rule for which
//     snapshots expire (Retention).
//   - deletes reads delete files, and tells which rows of a data file they remove.
//   - scan reads a table's rows with its deletes applied.
//   - keyindex finds the file and position of the row that has a key.
//   - tabletest writes and audits tables for tests.
//
// An upsert passes through them like this: datafile stores the new rows, keyindex finds the old ones, datafile stores
// their positions as a delete file, and commit adds both files in one snapshot.
package table
