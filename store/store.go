// Package store owns the appliance's bbolt file: its format version, its
// transactions, and the records through which the other packages meet.
//
// A record is JSON in a [Table]. Every table exists once per scope: a target's
// key, or [Shared] for what belongs to the whole appliance.
package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// format is the version of the file's layout and of every record in it. Adding
// a table or an optional field keeps it; anything else needs a migration.
const format = 1

const (
	fileName = "store.db"
	// lockWait covers a predecessor that is still exiting.
	lockWait = 2 * time.Second
)

var (
	metaBucket = []byte("meta")
	formatKey  = []byte("format")
	secretKey  = []byte("hash-key")
)

// Options says where the store lives.
type Options struct {
	// Dir is the data folder. It is created if need be.
	Dir string
}

// Store is an open store file. It is safe for concurrent use.
type Store struct {
	db      *bolt.DB
	hashKey []byte
	group   group
	signals signals
}

// Open opens the store in a folder, or creates it. It refuses a file that
// another process holds or that a newer release wrote.
func Open(opts Options) (*Store, error) {
	if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the data folder: %w; choose a writable one with --data-dir", err)
	}
	path := filepath.Join(opts.Dir, fileName)
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, FreelistType: bolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another process is using %s; stop it, or give this one its own --data-dir", path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w; check its permissions, or move it away to start again from the live state", path, err)
	}
	s := &Store{db: db}
	if err := db.Update(s.readMeta); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use %s: %w", path, err), db.Close())
	}
	return s, nil
}

// readMeta checks the format of an existing file, and stamps a new one.
func (s *Store) readMeta(tx *bolt.Tx) error {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		if first, _ := tx.Cursor().First(); first != nil {
			return errors.New("it belongs to another program; choose a different --data-dir")
		}
		var err error
		if meta, err = tx.CreateBucket(metaBucket); err != nil {
			return err
		}
		err = errors.Join(meta.Put(formatKey, []byte(strconv.Itoa(format))), meta.Put(secretKey, []byte(rand.Text())))
		if err != nil {
			return err
		}
	}
	found, err := strconv.Atoi(string(meta.Get(formatKey)))
	if err != nil {
		return errors.New("it has no format version; move it away to start again from the live state")
	}
	if found > format {
		return fmt.Errorf("it has format %d and this release reads up to format %d; run a newer release", found, format)
	}
	s.hashKey = append([]byte(nil), meta.Get(secretKey)...)
	return nil
}

// HashKey returns the random key that was made with the file. Hashes of
// sensitive content are keyed with it, so that they stay equal across restarts.
func (s *Store) HashKey() []byte { return append([]byte(nil), s.hashKey...) }

// Close waits for running transactions and releases the file.
func (s *Store) Close() error { return s.db.Close() }

// View runs fn on a consistent snapshot. It must not call Update: a write that
// grows the file waits for all readers.
func (s *Store) View(fn func(*Tx) error) error {
	return s.db.View(func(tx *bolt.Tx) error { return fn(&Tx{bolt: tx}) })
}
