// Package optimize keeps tables small and fast: it compacts files, expires snapshots and old rows, and removes
// orphans, or has Spark or DLC do so. Lifecycle expiry aside, it never changes what a query returns.
//
// Start at Optimizer.visit in optimizer.go, which takes the steps that are due on one table. Background calls it while a
// pipeline runs, and Optimizer.Run until nothing is left to do. Each step is a function of a pass:
//
//   - compact (compact.go) takes an inventory of the files, lets the policy (plan.go) group them, rewrites each group
//     (rewrite.go) and swaps the new files in. It also converts and merges delete files (deletes.go).
//   - compactOnSpark (spark.go) and Optimizer.setPolicy (dlc.go) hand that work to another engine.
//   - expireRows (lifecycle.go), expireSnapshots and removeOrphans (expire.go) remove what is too old.
//
// A step does its slow work on a snapshot while the ingest goes on. Its commit then checks that the work still holds
// for the table as it is by then, and is abandoned if not.
package optimize
