package intent

import (
	"maps"
	"slices"
	"testing"

	"github.com/reverser/reverser/internal/object"
)

func TestDefaultsNameTypesAndFieldsThatKubernetesHas(t *testing.T) {
	structs := builtIns().Structs
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(constantDefaults)), maps.Keys(conditionalDefaults)) {
		if structs[name] == nil {
			t.Errorf("no kind reaches a type %s", name)
		}
		for field := range constantDefaults[name] {
			if structs[name][field] == "" {
				t.Errorf("%s has no field %s", name, field)
			}
		}
	}
}

func TestAMapInPlaceOfAQuantityIsLeftAlone(t *testing.T) {
	const text = `{"apiVersion":"v1","kind":"Pod","spec":{"volumes":[{"emptyDir":{"sizeLimit":{"a":0}},"name":"v"}]}}`
	doc, err := object.Decode([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	if read, minimal := object.Encode(AsRead(doc)), object.Encode(Minimal(doc, nil)); string(read) != text || string(minimal) != text {
		t.Errorf("read as %s, and its minimal form is %s", read, minimal)
	}
}
