// Package commit reads the versions of a table and makes new ones.
//
// A View is one version. A Committer applies a Plan to the latest View, and tries again until it knows the outcome.
// Start at Committer.Commit in commit.go. From there:
//
//   - snapshot.go and manifest.go build a snapshot's files.
//   - retention.go decides which snapshots expire, and schemas.go which schemas go with them.
//   - cleaner.go finds and removes the files that only expired snapshots needed.
//   - pause.go lets a slow writer in between the commits of a busy one.
package commit
