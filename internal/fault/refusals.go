package fault

import (
	"errors"
	"maps"
	"regexp"
	"sync"
	"time"
)

// Refusals remembers which refusals were logged of late. The zero value is ready for use.
type Refusals struct {
	mu     sync.Mutex
	logged map[string]time.Time
}

var requestID = regexp.MustCompile(`(?i)\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`)

// Gist is what stays the same of a refusal from one attempt to the next, and empty for any other error.
// The error around a refusal may name a new file each time.
func Gist(err error) string {
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok {
		return ""
	}
	return requestID.ReplaceAllString(refusal.Error(), "")
}

// Due reports whether a refusal is to be logged now, and takes it that it will be.
func (r *Refusals) Due(gist string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.logged, func(_ string, at time.Time) bool { return time.Since(at) > reminder })
	if _, recent := r.logged[gist]; recent {
		return false
	}
	if r.logged == nil {
		r.logged = map[string]time.Time{}
	}
	r.logged[gist] = time.Now()
	return true
}

// forget has a refusal that was mended logged again if it comes back.
func (r *Refusals) forget(gist string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.logged, gist)
}
