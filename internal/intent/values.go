package intent

import (
	"slices"

	"github.com/reverser/reverser/internal/object"
)

// The helpers here change maps in place, and so are for copies only.

// clone copies a value deeply. Built-in types treat null as absent, so for them it can be dropped.
func clone(value any, dropNulls bool) any {
	switch value := value.(type) {
	case object.Object:
		fields := make(object.Object, len(value))
		for name, entry := range value {
			if entry != nil || !dropNulls {
				fields[name] = clone(entry, dropNulls)
			}
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = clone(item, dropNulls)
		}
		return items
	}
	return value
}

// mapsIn returns the maps in the list under a name.
func mapsIn(fields object.Object, name string) []object.Object {
	items, _ := fields[name].([]any)
	found := make([]object.Object, 0, len(items))
	for _, item := range items {
		if m, ok := item.(object.Object); ok {
			found = append(found, m)
		}
	}
	return found
}

// dropItems removes items from the list under a name, and the list with its last one.
func dropItems(fields object.Object, name string, unwanted func(item any) bool) {
	items, ok := fields[name].([]any)
	if !ok {
		return
	}
	if items = slices.DeleteFunc(items, unwanted); len(items) > 0 {
		fields[name] = items
	} else {
		delete(fields, name)
	}
}

// dropValues removes the fields that have the given values.
func dropValues(fields, values object.Object) {
	for name, value := range values {
		dropValue(fields, name, value)
	}
}

func dropValue(fields object.Object, name string, value any) {
	if whole, ok := value.(int); ok {
		value = int64(whole)
	}
	if object.Equal(fields[name], value, nil) {
		delete(fields, name)
	}
}

// dropEmpty removes those of the named maps that are empty.
func dropEmpty(fields object.Object, names ...string) {
	for _, name := range names {
		if inner, ok := fields[name].(object.Object); ok && len(inner) == 0 {
			delete(fields, name)
		}
	}
}

// nameOf returns the name of a list's item.
func nameOf(item any) string {
	fields, _ := item.(object.Object)
	return object.String(fields, "name")
}
