package commit

import "time"

// MinOrphanAge is the least age at which a file that no snapshot names may be removed.
const MinOrphanAge = 24 * time.Hour

// TooOldToCommit reports whether files that were stored at the given time of its Clock have waited too long to be committed, as through
// an outage. Another process may take them for orphans, so they must be written again.
func (c *Committer) TooOldToCommit(stored time.Time) bool {
	// Storage goes by the wall clock, which also runs while the machine sleeps.
	return c.Clock().Sub(stored.Round(0)) > MinOrphanAge/2
}
