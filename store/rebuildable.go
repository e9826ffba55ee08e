package store

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
)

// Rebuildable is a [Table] of records that their owner can make again, or do without.
// One that fails its checksum is logged and counts as missing, until it is put again.
type Rebuildable[T any] string

// Get is [Table.Get].
func (t Rebuildable[T]) Get(tx *Tx, scope, key string) (record T, found bool, err error) {
	return get[T](tx, topic{scope, string(t)}, key, skip)
}

// Put is [Table.Put].
func (t Rebuildable[T]) Put(tx *Tx, scope, key string, record T) error {
	return tx.put(topic{scope, string(t)}, key, &record)
}

// Delete is [Table.Delete].
func (t Rebuildable[T]) Delete(tx *Tx, scope, key string) error {
	return tx.delete(topic{scope, string(t)}, key)
}

// Scan is [Table.Scan].
func (t Rebuildable[T]) Scan(tx *Tx, scope string, r Range, visit func(key string, record T) bool) error {
	var record T
	return tx.scan(topic{scope, string(t)}, r, skip, &record, func(key string) bool { return visit(key, record) })
}

// RebuildableQueue is to [Queue] what [Rebuildable] is to [Table].
type RebuildableQueue[T any] string

// Append is [Queue.Append].
func (q RebuildableQueue[T]) Append(tx *Tx, scope string, record T) (uint64, error) {
	return tx.enqueue(topic{scope, string(q)}, &record)
}

// Delete is [Queue.Delete].
func (q RebuildableQueue[T]) Delete(tx *Tx, scope string, position uint64) error {
	return tx.dequeue(topic{scope, string(q)}, position)
}

// Size is [Queue.Size]. It counts a damaged record until that is deleted.
func (q RebuildableQueue[T]) Size(tx *Tx, scope string) (Size, error) {
	return tx.size(topic{scope, string(q)})
}

// Scan is [Queue.Scan]. In a write transaction it also deletes the damaged records that it passes.
func (q RebuildableQueue[T]) Scan(tx *Tx, scope string, after uint64, visit func(position uint64, record T) bool) error {
	var record T
	return tx.scanAndSweep(topic{scope, string(q)}, after, &record, func(key string) bool { return visit(positionOf(key), record) })
}

func (tx *Tx) scanAndSweep(queue topic, after uint64, record recordPointer, visit func(key string) bool) error {
	var passed []uint64
	pass := func(tx *Tx, t topic, key string, record recordPointer) (bool, error) {
		if len(key) == positionSize {
			passed = append(passed, positionOf(key))
		}
		return skip(tx, t, key, record)
	}
	err := tx.scan(queue, Range{From: positionKey(after + 1)}, pass, record, visit)
	for _, position := range passed {
		if err == nil && tx.bolt.Writable() {
			err = tx.dequeue(queue, position)
		}
	}
	return err
}

// salvager fills in what a reader gets in place of a record that fails its checksum.
type salvager func(tx *Tx, t topic, key string, record recordPointer) (found bool, err error)

// salvage gives up the store, except for those of this package's own tables that can be rebuilt.
func salvage(tx *Tx, t topic, key string, record recordPointer) (found bool, err error) {
	if !slices.Contains([]string{string(Schemas), string(LastSeen), string(Touched), string(sizes)}, t.table) {
		return false, tx.giveUp(t)
	}
	if _, err := skip(tx, t, key, record); err != nil {
		return false, err
	}
	switch rebuilt := record.(type) {
	case *Live:
		rebuilt.NotMirrored, found = damagedState, true
	case *Ref:
		// Its watch only supplies the kind and version. A type without one is compared with nothing.
		typeKey, name, _ := strings.Cut(key, "/")
		watch, _, err := Watches.Get(tx, t.scope, typeKey)
		*rebuilt = Ref{Type: watch.Type, Name: name}
		return err == nil, err
	case *Size:
		tx.walk(topic{t.scope, key}, Range{}, func(_ string, raw []byte) bool {
			rebuilt.Records, rebuilt.Bytes = rebuilt.Records+1, rebuilt.Bytes+int64(len(raw))
			return true
		})
		found = true
	}
	return found, nil
}

// skip takes a record for missing.
func skip(tx *Tx, t topic, key string, _ recordPointer) (found bool, err error) {
	if tx.raw(t, key) == nil {
		// The damage has put the key out of order. It can never be replaced, and may hide its neighbours.
		return false, tx.giveUp(t)
	}
	tx.damage.lost.add(t, key)
	return false, nil
}

func (tx *Tx) giveUp(t topic) error {
	err := fmt.Errorf("%w: a record of its table %s fails its checksum", ErrDamaged, t.table)
	tx.damage.note(err) // whatever the caller makes of the error
	return err
}

// lostRecords has the keys of the records that were found damaged and can be rebuilt.
type lostRecords struct {
	log     *slog.Logger
	signals signals

	mu   sync.Mutex
	keys map[topic][]string
}

func (l *lostRecords) add(table topic, key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.keys[table], key) {
		if l.keys == nil {
			l.keys = map[topic][]string{}
		}
		l.keys[table] = append(l.keys[table], key)
		l.log.Warn("a stored record is damaged and will be rebuilt; if this recurs, check the volume",
			"table", table.table, "scope", table.scope, "key", key)
		l.signals.send(map[topic]bool{{}: true})
	}
}

// NotifyLost is [Table.Notify] for each damaged record that a reader finds and that can be rebuilt.
func (s *Store) NotifyLost(wake chan<- struct{}) (stop func()) {
	return s.damage.lost.signals.add(topic{}, wake)
}

// Lost returns the keys of those records of [Store.NotifyLost] that have not been replaced
// or deleted yet. Their owner uses it to learn what to make again.
func (t Table[T]) Lost(s *Store, scope string) (keys []string) {
	return s.stillLost(topic{scope, string(t)})
}

func (s *Store) stillLost(table topic) (keys []string) {
	l := &s.damage.lost
	_ = s.View(func(tx *Tx) error { // a store that cannot be read has nothing to rebuild
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.keys[table]) > 0 {
			l.keys[table] = slices.DeleteFunc(l.keys[table], func(key string) bool {
				raw := tx.raw(table, key)
				return raw == nil || intact([]byte(key), raw)
			})
			keys = slices.Clone(l.keys[table])
		}
		return nil
	})
	return keys
}
