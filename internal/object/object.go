// Package object is the boundary to untyped Kubernetes objects. It names their
// fields, compares them, and carries the difference between two states over to
// a third.
//
// Values are what JSON decodes to: nil, bool, int64, float64, string, []any and
// map[string]any. No function here changes its arguments, so results may share
// parts with them and must not be changed in place either.
package object

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Object is a Kubernetes object, or any map inside one.
type Object = map[string]any

// Decode parses JSON, keeping whole numbers as int64. No input gives no object.
func Decode(raw []byte) (Object, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	var obj Object
	err := kjson.Unmarshal(raw, &obj)
	return obj, err
}

// DecodeValue is Decode for any value.
func DecodeValue(raw []byte) (value any, err error) {
	err = kjson.Unmarshal(raw, &value)
	return value, err
}

// Encode writes compact JSON with sorted keys, so that equal values give equal bytes.
func Encode(value any) json.RawMessage {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(value); err != nil {
		// Only NaN and infinities fail, and no API server accepts those.
		return Encode(fmt.Sprint(value))
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

// String returns the string under a chain of keys, or "".
func String(obj Object, keys ...string) string {
	s, _ := Map(obj, keys[:len(keys)-1]...)[keys[len(keys)-1]].(string)
	return s
}

// Map returns the map under a chain of keys, or nil.
func Map(obj Object, keys ...string) Object {
	for _, key := range keys {
		obj, _ = obj[key].(Object)
	}
	return obj
}

// Identity names an object within a namespace, whatever its API version.
type Identity struct {
	Group, Kind, Name string
}

// Identify returns an object's identity.
func Identify(obj Object) Identity {
	id := Identity{Kind: String(obj, "kind"), Name: String(obj, "metadata", "name")}
	if group, _, grouped := strings.Cut(String(obj, "apiVersion"), "/"); grouped {
		id.Group = group
	}
	return id
}

func (id Identity) String() string { return id.Kind + "/" + id.Name }

// Equal says whether two values mean the same to the API server: 1 equals 1.0,
// and where the shape says quantity, 500m equals 0.5. The shape may be nil.
func Equal(a, b any, shape *Shape) bool {
	switch a := a.(type) {
	case Object:
		b, ok := b.(Object)
		if !ok || len(a) != len(b) {
			return false
		}
		for key, value := range a {
			if other, ok := b[key]; !ok || !Equal(value, other, shape.Field(key)) {
				return false
			}
		}
		return true
	case []any:
		b, ok := b.([]any)
		if !ok || len(a) != len(b) {
			return false
		}
		for i := range a {
			if !Equal(a[i], b[i], shape.Item()) {
				return false
			}
		}
		return true
	}
	return a == b || sameNumber(a, b) || (shape != nil && shape.Quantity && sameQuantity(a, b))
}

func sameNumber(a, b any) bool {
	if _, ok := a.(float64); ok {
		a, b = b, a
	}
	whole, isWhole := a.(int64)
	fraction, isFraction := b.(float64)
	return isWhole && isFraction && float64(whole) == fraction
}

func sameQuantity(a, b any) bool {
	x, errX := resource.ParseQuantity(fmt.Sprint(a))
	y, errY := resource.ParseQuantity(fmt.Sprint(b))
	return errX == nil && errY == nil && x.Cmp(y) == 0
}
