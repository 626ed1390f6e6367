// Package progress keeps a pipeline's position, and decides which process may move it.
//
// Start with Place, which InLake and InCache implement. Claiming one gives the Store that the feed saves to, and an
// epoch, which is the fencing token that tables use to refuse the rows of an older process.
package progress

import (
	"context"
	"fmt"
	"time"
)

// Store is a position that this process has claimed. Its methods return fault.ErrSuperseded once another has.
type Store interface {
	// Save returns nil only once state is durable. It is not called concurrently with itself.
	Save(ctx context.Context, state []byte) error
	// CheckClaim returns nil if the claim still stands.
	CheckClaim(ctx context.Context) error
}

// Claim is a pipeline that this process has taken over. There is no lease: the newest claim wins at once.
type Claim struct {
	Store
	// Epoch is greater than that of every earlier claim.
	Epoch uint64
	// State is what was last saved, or nil.
	State []byte
}

// Place is where one pipeline's position is kept, among those of others.
type Place interface {
	Claim(ctx context.Context) (Claim, error)
	// Read returns what was last saved, or nil, and leaves the pipeline with its owner.
	Read(ctx context.Context) ([]byte, error)
	// List returns the ids that start with prefix of all the pipelines that are kept here.
	List(ctx context.Context, prefix string) ([]string, error)
}

// nextEpoch follows the clock where it can, so that epochs keep growing when a saved position is deleted
// while tables remember its epoch.
func nextEpoch(last uint64) uint64 { return max(last+1, uint64(max(time.Now().UnixMilli(), 0))) }

const version = 1

func checkVersion(found int) error {
	if found > version {
		return fmt.Errorf("it has version %d, and this program reads up to %d: run a newer release", found, version)
	}
	return nil
}
