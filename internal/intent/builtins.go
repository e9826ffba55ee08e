package intent

import (
	_ "embed"
	"encoding/json"
	"strings"
	"sync"

	"github.com/reverser/reverser/internal/object"
)

//go:generate go run ./generate

//go:embed builtins.json
var builtInsJSON []byte

// goType names one of Kubernetes' Go types: a struct such as core.PodSpec, string, other, or [] before one of these.
type goType string

// goField is a field's goType, after a question mark if zeroIsAbsent.
type goField string

func (f goField) goType() goType { return goType(strings.TrimPrefix(string(f), "?")) }

// zeroIsAbsent says that the server cannot tell an empty value from none. It can
// for pointers, which is what gives emptyDir: {} its meaning.
func (f goField) zeroIsAbsent() bool { return strings.HasPrefix(string(f), "?") }

type builtInTypes struct {
	Kinds   map[string]goType             `json:"kinds"`
	Structs map[goType]map[string]goField `json:"structs"`
}

var builtIns = sync.OnceValue(func() (types builtInTypes) {
	if err := json.Unmarshal(builtInsJSON, &types); err != nil {
		panic(err) // it is generated
	}
	return types
})

// eachStruct walks a value beside its Go type, and visits the structs in it from the
// inside out. Fields that the type does not know are left alone.
func eachStruct(value any, t goType, visit func(object.Object, goType)) {
	switch value := value.(type) {
	case []any:
		item, isList := strings.CutPrefix(string(t), "[]")
		for i := 0; isList && i < len(value); i++ {
			if value[i] == nil {
				value[i] = nullItem(goType(item))
			}
			eachStruct(value[i], goType(item), visit)
		}
	case object.Object:
		known, isStruct := builtIns().Structs[t]
		if !isStruct {
			return
		}
		for name, entry := range value {
			eachStruct(entry, known[name].goType(), visit)
		}
		visit(value, t)
	}
}

// nullItem is what the server makes of a null in a list.
func nullItem(t goType) any {
	switch {
	case t == "string":
		return ""
	case builtIns().Structs[t] != nil:
		return object.Object{}
	}
	return int64(0)
}
