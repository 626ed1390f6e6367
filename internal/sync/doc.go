// Package sync is the plane that keeps the lake's tables in step with a database's. It decides when a table is
// loaded, followed and loaded again, and from where a restart reads. The other plane, package write, turns rows into
// commits. This package holds no code: its parts are below it.
//
//   - tablestate is the state machine of one table's sync. tablestate.Decide is where a reload is decided.
//   - feed runs a reader. It numbers and batches the changes, tracks their acknowledgements, and saves checkpoints.
//   - mirror is the output as the feed sees it. It creates, alters and clears the tables, as schema/ddlplan plans.
//   - progress stores the checkpoints, and decides which process owns a pipeline.
//
// Rows go from the feed through the pipeline's processors to the writer. Everything else, such as a schema change,
// goes from the feed straight to the mirror, while none of that table's rows is in flight.
//
// A new source needs no change here. Package source says how to add one.
package sync
