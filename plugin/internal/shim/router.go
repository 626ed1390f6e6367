package shim

import (
	"reflect"

	"github.com/gorilla/mux"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// Router returns the router of Benthos's HTTP server, or nil if it cannot be found. Benthos lets a plugin add endpoints,
// but not stand before those that it has.
func Router(res *service.Resources) *mux.Router {
	v := fieldOf(managerField(res, "apiReg"), "mux")
	if !v.IsValid() || v.Type() != reflect.TypeFor[*mux.Router]() {
		return nil
	}
	return (*mux.Router)(v.UnsafePointer())
}
