package shim

import (
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Benthos's /ready knows only whether components are connected. An output with a parked table is, and goes on writing
// the others. So the program's own handler for that endpoint asks here as well.
type objector struct {
	res   *service.Resources
	cause func() error
}

// objectors holds an *objector for each place in the process's configurations.
var objectors sync.Map

type objectorPlace struct{ stream, path string }

func objectorPlaceOf(res *service.Resources) objectorPlace {
	return objectorPlace{Stream(res), strings.Join(Path(res), ".")}
}

// FailReadyWhile has /ready fail whenever an output's cause returns an error. stop is called as the output closes,
// and also forgets the inputs of its stream that have stopped.
func FailReadyWhile(cause func() error, res *service.Resources) (stop func()) {
	place, own := objectorPlaceOf(res), &objector{res, cause}
	objectors.Store(place, own)
	return func() {
		objectors.CompareAndDelete(place, own)
		for key, o := range objectors.Range {
			if key.(objectorPlace).stream == place.stream && errors.Is(o.(*objector).cause(), errInputStopped) {
				objectors.Delete(key)
			}
		}
	}
}

var errInputStopped = errors.New("an input has stopped: the log says why")

// noteStopped has /ready fail for an input that has given up among others. Benthos forgets it, and reports only those.
func noteStopped(res *service.Resources) {
	if path := Path(res); slices.Contains(path, "broker") || slices.Contains(path, "sequence") {
		objectors.Store(objectorPlaceOf(res), &objector{res, func() error { return errInputStopped }})
	}
}

// ReplaceInput is called as an input is constructed, and forgets any that has stopped in its place.
func ReplaceInput(res *service.Resources) { objectors.Delete(objectorPlaceOf(res)) }

// ObjectToReady returns the body with which a successful reply from the /ready endpoint at route is to fail, or nil.
func ObjectToReady(route string, body []byte) []byte {
	var reply map[string]any
	allStreams := json.Unmarshal(body, &reply) != nil
	var causes []string
	for _, value := range objectors.Range {
		o := value.(*objector)
		if !allStreams && !strings.HasSuffix(route, path.Join("/", Stream(o.res), "ready")) {
			continue
		}
		if cause := o.cause(); cause != nil {
			causes = append(causes, cause.Error())
		}
	}
	switch {
	case len(causes) == 0:
		return nil
	case allStreams:
		return []byte(strings.Join(causes, "\n") + "\n")
	}
	reply["error"] = strings.Join(causes, "; ")
	body, _ = json.Marshal(reply) // It has just been decoded.
	return body
}
