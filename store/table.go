package store

// Table is a sorted map from keys to records of one type. Its value is its name
// in the file. A package that keeps state of its own declares a table whose name
// starts with the package's; the record's JSON is then part of the file's format.
//
// A record that fails its checksum sets the whole store aside. For data that is not worth that, see [Rebuildable].
type Table[T any] string

// Get returns the record under key, and whether there is one.
func (t Table[T]) Get(tx *Tx, scope, key string) (record T, found bool, err error) {
	return get[T](tx, topic{scope, string(t)}, key, salvage)
}

func get[T any](tx *Tx, t topic, key string, damaged salvager) (none T, found bool, err error) {
	raw := tx.raw(t, key)
	if raw == nil {
		return none, false, nil
	}
	var record T
	found, err = tx.read(t, key, raw, damaged, &record)
	return record, found, err
}

// Put stores a record under a key that is not empty.
func (t Table[T]) Put(tx *Tx, scope, key string, record T) error {
	return tx.put(topic{scope, string(t)}, key, &record)
}

// Delete removes the record under key, if there is one.
func (t Table[T]) Delete(tx *Tx, scope, key string) error {
	return tx.delete(topic{scope, string(t)}, key)
}

// Range selects keys. The zero value selects all.
type Range struct {
	// Prefix is what every key starts with.
	Prefix string
	// From is the lowest key.
	From string
}

// Scan visits records in key order until visit returns false. The table must not
// be changed during the scan.
func (t Table[T]) Scan(tx *Tx, scope string, r Range, visit func(key string, record T) bool) (err error) {
	var record T
	return tx.scan(topic{scope, string(t)}, r, salvage, &record, func(key string) bool { return visit(key, record) })
}

// Keys is Scan without the cost of decoding the records.
func (t Table[T]) Keys(tx *Tx, scope string, r Range, visit func(key string) bool) {
	tx.walk(topic{scope, string(t)}, r, func(key string, _ []byte) bool { return visit(key) })
}

// Notify sends on wake after each commit that put a record into the table, until
// stop is called. It never blocks, so wake needs a buffer of one.
func (t Table[T]) Notify(s *Store, scope string, wake chan<- struct{}) (stop func()) {
	return s.signals.add(topic{scope, string(t)}, wake)
}
