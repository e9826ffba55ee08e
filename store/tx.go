package store

import (
	"bytes"
	"errors"
	"maps"
	"reflect"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Shared is the scope of records that belong to no single target.
const Shared = ""

// Tx is a transaction. It is valid only inside the function that received it.
type Tx struct {
	bolt    *bolt.Tx
	touched map[topic]bool
	damage  *damage
	// resized has the queues' new sizes, so that each is written once and not per record.
	resized map[topic]Size
	// opened has the tables that a reader has looked up. bbolt itself keeps them only for a writer.
	opened map[topic]*bolt.Bucket
}

const scopePrefix = "scope/"

func scopeBucket(scope string) []byte { return []byte(scopePrefix + scope) }

// DropScope deletes everything that is stored for a target.
func (tx *Tx) DropScope(scope string) error {
	maps.DeleteFunc(tx.resized, func(queue topic, _ Size) bool { return queue.scope == scope })
	if err := tx.bolt.DeleteBucket(scopeBucket(scope)); !errors.Is(err, bolterrors.ErrBucketNotFound) {
		return err
	}
	return nil
}

// bucket returns nil when nothing was ever written to the table.
func (tx *Tx) bucket(t topic) *bolt.Bucket {
	b, known := tx.opened[t]
	if known {
		return b
	}
	if scope := tx.bolt.Bucket(scopeBucket(t.scope)); scope != nil {
		b = scope.Bucket([]byte(t.table))
	}
	if tx.opened != nil {
		tx.opened[t] = b
	}
	return b
}

// raw returns nil when there is no such record.
func (tx *Tx) raw(t topic, key string) []byte {
	if b := tx.bucket(t); b != nil {
		return b.Get([]byte(key))
	}
	return nil
}

func (tx *Tx) writableBucket(t topic) (*bolt.Bucket, error) {
	scope, err := tx.bolt.CreateBucketIfNotExists(scopeBucket(t.scope))
	if err != nil {
		return nil, err
	}
	tx.touched[t] = true
	return scope.CreateBucketIfNotExists([]byte(t.table))
}

// recordPointer points to a record of a table's type. The work of [Table] and [Queue] is done
// here, on that, because Go compiles a generic method anew for each of some sixty types.
type recordPointer any

// read fills an empty record from what is stored under a key.
func (tx *Tx) read(t topic, key string, raw []byte, damaged salvager, record recordPointer) (found bool, err error) {
	if !intact([]byte(key), raw) {
		return damaged(tx, t, key, record)
	}
	err = decode(t.table, key, raw, record)
	return err == nil, err
}

// put takes the objects out of the record.
func (tx *Tx) put(t topic, key string, record recordPointer) error {
	raw, err := encode(key, record)
	if err != nil {
		return err
	}
	b, err := tx.writableBucket(t)
	if err != nil {
		return err
	}
	return b.Put([]byte(key), raw)
}

func (tx *Tx) delete(t topic, key string) error {
	b := tx.bucket(t)
	if b == nil {
		return nil
	}
	return b.Delete([]byte(key))
}

// scan fills the record anew before each visit.
func (tx *Tx) scan(t topic, r Range, damaged salvager, record recordPointer, visit func(key string) bool) (err error) {
	tx.walk(t, r, func(key string, raw []byte) bool {
		reflect.ValueOf(record).Elem().SetZero()
		var found bool
		found, err = tx.read(t, key, raw, damaged, record)
		return err == nil && (!found || visit(key))
	})
	return err
}

func (tx *Tx) walk(t topic, r Range, visit func(key string, raw []byte) bool) {
	b := tx.bucket(t)
	if b == nil {
		return
	}
	c, prefix := b.Cursor(), []byte(r.Prefix)
	for k, v := c.Seek([]byte(max(r.Prefix, r.From))); k != nil && bytes.HasPrefix(k, prefix); k, v = c.Next() {
		if !visit(string(k), v) {
			return
		}
	}
}
