package yamledit

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"testing"

	kjson "k8s.io/apimachinery/pkg/util/json"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/reverser/reverser/internal/object"
)

// kubectlValues reads UTF-8 with kubectl's own decoder, which rests on sigs.k8s.io/yaml.
func kubectlValues(src []byte) ([]any, error) {
	dec := kyaml.NewYAMLOrJSONDecoder(bytes.NewReader(bytes.TrimPrefix(src, []byte(bom))), 4096)
	var values []any
	for {
		var raw json.RawMessage
		if err := dec.Decode(&raw); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		var value any
		if len(raw) > 0 {
			if err := kjson.Unmarshal(raw, &value); err != nil {
				return nil, err
			}
		}
		if value != nil {
			values = append(values, value)
		}
	}
}

func chunkValues(f *File) []any {
	var values []any
	for _, v := range f.values(0, len(f.chunks)) {
		values = append(values, v.value)
	}
	return values
}

func agreeWithKubectl(t testing.TB, f *File) {
	t.Helper()
	want, err := kubectlValues(f.Bytes())
	if got := chunkValues(f); err != nil || !object.Equal(got, want, nil) {
		t.Fatalf("we read %s\nkubectl reads %s (error: %v)\nfrom %q", object.Encode(got), object.Encode(want), err, f.Bytes())
	}
}

// mustParse reads about half of all files in each of the two ways, since an edit takes another path after each.
func mustParse(t testing.TB, src string) *File {
	t.Helper()
	read := Parse
	if len(src)%2 == 0 {
		read = ParseToEdit
	}
	f, err := read("test.yaml", []byte(src))
	if err != nil {
		t.Fatalf("%v in\n%s", err, src)
	}
	return f
}

func objectOf(t testing.TB, src string) object.Object {
	t.Helper()
	values, err := kubectlValues([]byte(src))
	if err != nil || len(values) != 1 {
		t.Fatalf("not one object (%v): %s", err, src)
	}
	obj, _ := values[0].(object.Object)
	return obj
}

func errorOf(t testing.TB, err error) *Error {
	t.Helper()
	var e *Error
	if !errors.As(err, &e) {
		t.Fatalf("got %v, want an *Error", err)
	}
	return e
}

var testShape = &object.Shape{Fields: map[string]*object.Shape{
	"env":    {Keys: []string{"name"}},
	"images": {Keys: []string{"name"}},
	"cpu":    {Quantity: true},
	"ports": {Keys: []string{"port", "protocol"}, Items: &object.Shape{Fields: map[string]*object.Shape{
		"protocol": {Default: "TCP"},
	}}},
}}
