package progress

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/register"
)

// Cache is a key-value store. Get returns nil for a key that is missing.
type Cache interface {
	Get(ctx context.Context, key string) ([]byte, error)
	Set(ctx context.Context, key string, value []byte) error
}

// InCache is where a pipeline keeps its position in a cache. A cache cannot compare and swap, so an older
// process may save once more just as a newer one claims. The newer one then overwrites it.
type InCache struct {
	Cache    Cache
	Pipeline string
}

type cached struct {
	Version int             `json:"version"`
	Epoch   uint64          `json:"epoch"`
	State   json.RawMessage `json:"state,omitempty"`
}

func (c InCache) key() string { return "dlc_connect_" + register.Slug(c.Pipeline) }

func (c InCache) get(ctx context.Context) (cached, error) {
	var entry cached
	text, err := c.Cache.Get(ctx, c.key())
	if err != nil {
		return entry, fmt.Errorf("read key %s of checkpoint_cache: %w", c.key(), err)
	}
	if text != nil {
		err = json.Unmarshal(text, &entry)
	}
	if err := cmp.Or(err, checkVersion(entry.Version)); err != nil {
		return entry, fault.Refuse("read key %s of checkpoint_cache: %w", c.key(), err)
	}
	return entry, nil
}

// set stores a value as JSON.
func (c InCache) set(ctx context.Context, key string, value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		err = c.Cache.Set(ctx, key, text)
	}
	if err != nil {
		return fmt.Errorf("write key %s of checkpoint_cache: %w", key, err)
	}
	return nil
}

// Claim takes the pipeline over. Its states must be JSON.
func (c InCache) Claim(ctx context.Context) (Claim, error) {
	entry, err := c.get(ctx)
	if err == nil {
		err = c.enlist(ctx)
	}
	if err != nil {
		return Claim{}, err
	}
	epoch := nextEpoch(entry.Epoch)
	err = c.set(ctx, c.key(), cached{version, epoch, entry.State})
	return Claim{Store: cacheStore{c, epoch}, Epoch: epoch, State: entry.State}, err
}

// Read implements Place.
func (c InCache) Read(ctx context.Context) ([]byte, error) {
	entry, err := c.get(ctx)
	return entry.State, err
}

// indexKey holds the ids of the pipelines that have been claimed, as a JSON array, since a cache cannot list its keys.
const indexKey = "dlc_connect_pipelines_v1"

// indexing keeps the inputs of one process from overwriting each other's additions to the index.
var indexing sync.Mutex

// List implements Place.
func (c InCache) List(ctx context.Context, prefix string) (pipelines []string, err error) {
	text, err := c.Cache.Get(ctx, indexKey)
	if err == nil && text != nil {
		err = json.Unmarshal(text, &pipelines)
	}
	if err != nil {
		return nil, fmt.Errorf("read key %s of checkpoint_cache: %w", indexKey, err)
	}
	return slices.DeleteFunc(pipelines, func(id string) bool { return !strings.HasPrefix(id, prefix) }), nil
}

// enlist writes the index at each claim, which renews it in a cache whose keys expire.
func (c InCache) enlist(ctx context.Context) error {
	indexing.Lock()
	defer indexing.Unlock()
	pipelines, err := c.List(ctx, "")
	if err != nil {
		return err
	}
	if !slices.Contains(pipelines, c.Pipeline) {
		pipelines = append(pipelines, c.Pipeline)
	}
	return c.set(ctx, indexKey, pipelines)
}

type cacheStore struct {
	InCache
	epoch uint64
}

func (s cacheStore) CheckClaim(ctx context.Context) error {
	entry, err := s.get(ctx)
	if err == nil && entry.Epoch > s.epoch {
		return fault.Superseded(s.Pipeline)
	}
	return err
}

func (s cacheStore) Save(ctx context.Context, state []byte) error {
	if err := s.CheckClaim(ctx); err != nil {
		return err
	}
	return s.set(ctx, s.key(), cached{version, s.epoch, state})
}
