package intent

import "github.com/reverser/reverser/internal/object"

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
	} else if t := builtIns().Kinds[groupKind(id)]; t != "" {
		eachStruct(minimal, t, dropBuiltInDefaults)
	}
	dropEmpty(object.Map(minimal, "metadata"), "labels", "annotations")
	return minimal
}

// AsRead returns a document as the API server reads it. In a built-in type, null means
// unset, and so do "", 0 and false in a field that is no pointer.
func AsRead(doc object.Object) object.Object {
	t := builtIns().Kinds[groupKind(object.Identify(doc))]
	if t == "" {
		return doc
	}
	read, _ := clone(doc, false).(object.Object)
	eachStruct(read, t, func(fields object.Object, t goType) {
		dropZeros(fields, t)
		if t == "core.Volume" && len(fields) == 1 {
			fields["emptyDir"] = object.Object{} // a default that new documents spell out, so Minimal keeps it
		}
	})
	return read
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

// dropBuiltInDefaults goes by type, as the server's defaults do: a Probe has the same ones wherever it is.
func dropBuiltInDefaults(fields object.Object, t goType) {
	dropZeros(fields, t)
	dropValues(fields, constantDefaults[t])
	if drop := conditionalDefaults[t]; drop != nil {
		drop(fields)
	}
}

func dropZeros(fields object.Object, t goType) {
	known := builtIns().Structs[t]
	for name, entry := range fields {
		if entry == nil || (known[name].zeroIsAbsent() && isZero(entry)) {
			delete(fields, name)
		}
	}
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
