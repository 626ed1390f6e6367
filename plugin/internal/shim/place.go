package shim

import (
	"reflect"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// placed is the part of service.Resources that later versions of Benthos have. Earlier ones keep the same values in
// fields of the component's manager.
type placed interface {
	StreamID() string
	Path() []string
}

// Stream returns the id of the component's stream in streams mode, and else "".
func Stream(res *service.Resources) string {
	if public, ok := any(res).(placed); ok {
		return public.StreamID()
	}
	if v := managerField(res, "stream"); v.Kind() == reflect.String {
		return v.String()
	}
	return ""
}

// Path returns the steps that lead to the component in its configuration, such as output, fallback and 0.
func Path(res *service.Resources) []string {
	if public, ok := any(res).(placed); ok {
		return public.Path()
	}
	var steps []string
	if path := managerField(res, "componentPath"); path.Kind() == reflect.Slice {
		for _, step := range path.Seq2() {
			steps = append(steps, step.String())
		}
	}
	return steps
}

// verifyPlace fails if Stream and Path cannot find their values. The manager of service.MockResources has none.
func verifyPlace(res *service.Resources) error {
	_, public := any(res).(placed)
	manager := fieldOf(reflect.ValueOf(res), "mgr")
	mocked := manager.Kind() == reflect.Interface && !manager.IsNil() && strings.HasPrefix(manager.Elem().Type().String(), "*mock.")
	found := fieldOf(manager, "stream").Kind() == reflect.String && fieldOf(manager, "componentPath").Kind() == reflect.Slice
	if public || mocked || found {
		return nil
	}
	return unsupported("a component cannot learn its place in the pipeline")
}

// managerField returns a field of a component's manager, or the zero Value.
func managerField(res *service.Resources, name string) reflect.Value {
	return fieldOf(fieldOf(reflect.ValueOf(res), "mgr"), name)
}

// fieldOf returns a field of the struct that v leads to, or the zero Value.
func fieldOf(v reflect.Value, name string) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return v.FieldByName(name)
}
