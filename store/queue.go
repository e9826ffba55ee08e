package store

import "encoding/binary"

// Queue is a table whose keys are positions: 1, 2, 3 and so on, never reused.
// Records may leave in any order.
type Queue[T any] string

// Size says how much a queue holds.
type Size struct {
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"`
}

// sizes makes a queue's size known without walking it. A damaged size is counted again.
const sizes Table[Size] = "sizes"

const positionSize = 8

func positionKey(position uint64) string {
	return string(binary.BigEndian.AppendUint64(nil, position))
}

func positionOf(key string) uint64 { return binary.BigEndian.Uint64([]byte(key)) }

// Append adds a record and returns its position.
func (q Queue[T]) Append(tx *Tx, scope string, record T) (uint64, error) {
	return tx.enqueue(topic{scope, string(q)}, &record)
}

// Get returns the record at a position, and whether it is still there.
func (q Queue[T]) Get(tx *Tx, scope string, position uint64) (T, bool, error) {
	return get[T](tx, topic{scope, string(q)}, positionKey(position), salvage)
}

// Delete removes the record at a position, if it is still there.
func (q Queue[T]) Delete(tx *Tx, scope string, position uint64) error {
	return tx.dequeue(topic{scope, string(q)}, position)
}

// Scan visits the records after a position, in order, until visit returns false.
// The queue must not be changed during the scan.
func (q Queue[T]) Scan(tx *Tx, scope string, after uint64, visit func(position uint64, record T) bool) error {
	var record T
	return tx.scan(topic{scope, string(q)}, Range{From: positionKey(after + 1)}, salvage, &record, func(key string) bool {
		return visit(positionOf(key), record)
	})
}

// First returns the lowest position that has a record, or 0.
func (q Queue[T]) First(tx *Tx, scope string) (position uint64) {
	tx.walk(topic{scope, string(q)}, Range{}, func(key string, _ []byte) bool {
		if len(key) == positionSize {
			position = positionOf(key)
		}
		return false
	})
	return position
}

// Size returns how much the queue holds, in constant time.
func (q Queue[T]) Size(tx *Tx, scope string) (Size, error) {
	return tx.size(topic{scope, string(q)})
}

// Notify is [Table.Notify] for appended records.
func (q Queue[T]) Notify(s *Store, scope string, wake chan<- struct{}) (stop func()) {
	return s.signals.add(topic{scope, string(q)}, wake)
}

func (tx *Tx) enqueue(queue topic, record recordPointer) (uint64, error) {
	b, err := tx.writableBucket(queue)
	if err != nil {
		return 0, err
	}
	size, err := tx.size(queue)
	if err != nil {
		return 0, err
	}
	b.FillPercent = 0.95 // keys only grow, so pages need no room for insertions
	position, err := b.NextSequence()
	if err != nil {
		return 0, err
	}
	raw, err := encode(positionKey(position), record)
	if err != nil {
		return 0, err
	}
	if err := b.Put([]byte(positionKey(position)), raw); err != nil {
		return 0, err
	}
	tx.resize(queue, Size{Records: size.Records + 1, Bytes: size.Bytes + int64(len(raw))})
	return position, nil
}

func (tx *Tx) dequeue(queue topic, position uint64) error {
	b := tx.bucket(queue)
	if b == nil {
		return nil
	}
	key := []byte(positionKey(position))
	length := int64(len(b.Get(key)))
	if length == 0 {
		return nil
	}
	size, err := tx.size(queue)
	if err != nil {
		return err
	}
	if err := b.Delete(key); err != nil {
		return err
	}
	tx.resize(queue, Size{Records: size.Records - 1, Bytes: size.Bytes - length})
	return nil
}

func (tx *Tx) size(queue topic) (Size, error) {
	if size, changed := tx.resized[queue]; changed {
		return size, nil
	}
	size, _, err := sizes.Get(tx, queue.scope, queue.table)
	return size, err
}

func (tx *Tx) resize(queue topic, size Size) {
	if tx.resized == nil {
		tx.resized = map[topic]Size{}
	}
	tx.resized[queue] = size
}

// run calls fn and then stores the sizes that it changed.
func (tx *Tx) run(fn func(*Tx) error) error {
	err := fn(tx)
	for queue, size := range tx.resized {
		if err == nil {
			err = sizes.Put(tx, queue.scope, queue.table, size)
		}
	}
	return err
}
