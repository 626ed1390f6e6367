package heap

import (
	"os"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestThePaceFollowsTheLiveHeap(t *testing.T) {
	if os.Getenv("GOGC") != "" {
		t.Skip("GOGC is set")
	}
	reaches := func(want func(percent uint64) bool) {
		require.Eventually(t, func() bool {
			runtime.GC()
			percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(percent)
			return want(percent[0].Value.Uint64())
		}, time.Minute, time.Millisecond)
	}
	large := make([]byte, 200<<20)
	reaches(func(percent uint64) bool { return percent == 60 })
	runtime.KeepAlive(large)
	reaches(func(percent uint64) bool { return percent > 200 })
}
