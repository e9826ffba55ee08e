package intent

import (
	"reflect"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reverser/reverser/internal/object"
)

// Minimal returns a copy of a cleaned object, or of a document from Git, without
// the fields that the API server would fill in the same. Lists keep their items
// and order. The shape gives a custom resource's defaults, and may be nil.
func Minimal(clean object.Object, shape *object.Shape) object.Object {
	if clean == nil {
		return nil
	}
	id := object.Identify(clean)
	minimal, _ := clone(clean, isBuiltIn(id.Group)).(object.Object)
	if !isBuiltIn(id.Group) {
		dropSchemaDefaults(minimal, shape)
	} else if goType := builtIns[groupKind(id)]; goType != nil {
		dropBuiltInDefaults(minimal, goType)
	}
	dropEmpty(object.Map(minimal, "metadata"), "labels", "annotations")
	return minimal
}

// dropSchemaDefaults undoes a CRD's defaulting. That fills only maps that exist,
// so a map stays, even empty, unless its own default grows into the same value.
func dropSchemaDefaults(value any, shape *object.Shape) {
	if shape == nil {
		return
	}
	switch value := value.(type) {
	case object.Object:
		for name, entry := range value {
			field := shape.Fields[name]
			if field != nil && field.Default != nil && object.Equal(defaulted(entry, field), defaulted(field.Default, field), nil) {
				delete(value, name)
			} else {
				dropSchemaDefaults(entry, shape.Field(name))
			}
		}
	case []any:
		for _, item := range value {
			dropSchemaDefaults(item, shape.Item())
		}
	}
}

// defaulted returns a value as the server would store it.
func defaulted(value any, shape *object.Shape) any {
	if shape == nil {
		return value
	}
	switch value := value.(type) {
	case object.Object:
		fields := make(object.Object, len(value))
		for name, field := range shape.Fields {
			if field != nil && field.Default != nil {
				fields[name] = defaulted(field.Default, field)
			}
		}
		for name, entry := range value {
			fields[name] = defaulted(entry, shape.Field(name))
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = defaulted(item, shape.Item())
		}
		return items
	}
	return value
}

// dropBuiltInDefaults walks a value beside its Go type, since the server's
// defaults go by type: a Probe has the same ones wherever it is. Fields that the
// type does not know are left alone.
func dropBuiltInDefaults(value any, goType reflect.Type) {
	switch goType.Kind() {
	case reflect.Pointer:
		dropBuiltInDefaults(value, goType.Elem())
	case reflect.Slice:
		items, _ := value.([]any)
		for _, item := range items {
			dropBuiltInDefaults(item, goType.Elem())
		}
	case reflect.Struct:
		fields, ok := value.(object.Object)
		if !ok {
			return
		}
		known := fieldsOf(goType)
		for name, entry := range fields {
			if field, ok := known[name]; ok {
				if dropBuiltInDefaults(entry, field.goType); field.zeroIsAbsent && isZero(entry) {
					delete(fields, name)
				}
			}
		}
		dropValues(fields, constantDefaults[goType])
		if drop := conditionalDefaults[goType]; drop != nil {
			drop(fields)
		}
	default:
	}
}

type goField struct {
	goType reflect.Type
	// zeroIsAbsent says that the server cannot tell an empty value from none. It can
	// for pointers, which is what gives emptyDir: {} its meaning.
	zeroIsAbsent bool
}

var goFields sync.Map // reflect.Type → map[string]goField

func fieldsOf(goType reflect.Type) map[string]goField {
	if cached, ok := goFields.Load(goType); ok {
		return cached.(map[string]goField)
	}
	fields := map[string]goField{}
	for field := range goType.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch kind := field.Type.Kind(); {
		case field.Anonymous && name == "":
			for name, inlined := range fieldsOf(field.Type) {
				fields[name] = inlined
			}
		case field.Type == reflect.TypeFor[metav1.LabelSelector]():
			fields[name] = goField{field.Type, false} // readers expect to see "all Pods" spelled out
		default:
			optional := kind == reflect.Struct || kind == reflect.Slice || strings.Contains(options, "omitempty")
			fields[name] = goField{field.Type, optional && kind != reflect.Pointer}
		}
	}
	goFields.Store(goType, fields)
	return fields
}

func isZero(value any) bool {
	switch value := value.(type) {
	case object.Object:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == "" || value == false || value == int64(0)
}
