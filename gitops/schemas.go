package gitops

import (
	"github.com/reverser/reverser/gitops/internal/crdcheck"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

// schemas keeps the parsed form of the stored schemas that were needed so far.
type schemas struct {
	store *store.Store
	// outdated is signalled when the watcher stores a schema.
	outdated chan struct{}
	parsed   map[string]*schema
}

type schema struct {
	shape *object.Shape
	// gate is nil unless a CRD defines the type. warned says that its failure was logged.
	gate   *crdcheck.Schema
	warned bool
}

func newSchemas(s *store.Store) *schemas {
	return &schemas{store: s, outdated: make(chan struct{}, 1), parsed: map[string]*schema{}}
}

// of returns a type's schema. One that the server never published has a nil shape.
func (s *schemas) of(t store.Type) (*schema, error) {
	select {
	case <-s.outdated:
		clear(s.parsed)
	default:
	}
	if known, ok := s.parsed[t.SchemaKey()]; ok {
		return known, nil
	}
	stored, found, err := read(s.store, store.Schemas, store.Shared, t.SchemaKey())
	if err != nil {
		return nil, err
	}
	parsed := &schema{gate: gateFor(stored)}
	if found {
		if parsed.shape, err = object.ParseShape(stored.OpenAPI); err != nil {
			return nil, err
		}
	}
	s.parsed[t.SchemaKey()] = parsed
	return parsed, nil
}

// read gets one record in a transaction of its own.
func read[T any](s *store.Store, table store.Table[T], scope, key string) (record T, found bool, err error) {
	err = s.View(func(tx *store.Tx) error {
		record, found, err = table.Get(tx, scope, key)
		return err
	})
	return record, found, err
}
