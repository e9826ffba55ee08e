package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
)

// A stored record is one line of JSON, then its objects, then a checksum. Each object
// is its length in four bytes and its content.
const lengthSize = 4

// carrier is a record that holds whole Kubernetes objects. They stay out of its JSON,
// where every reader would have to scan them. Their order is part of the format.
type carrier interface{ objects() []*json.RawMessage }

func (c *Change) objects() []*json.RawMessage { return []*json.RawMessage{&c.Before, &c.After} }
func (l *Live) objects() []*json.RawMessage   { return []*json.RawMessage{&l.Content} }

func objectsOf(record recordPointer) []*json.RawMessage {
	if c, ok := record.(carrier); ok {
		return c.objects()
	}
	return nil
}

// encode takes the objects out of the record.
func encode(key string, record recordPointer) ([]byte, error) {
	var objects []json.RawMessage
	size := crc32.Size
	for _, field := range objectsOf(record) {
		objects, size, *field = append(objects, *field), size+lengthSize+len(*field), nil
	}
	line := lineWriter{spare: size}
	enc := json.NewEncoder(&line)
	enc.SetEscapeHTML(false) // embedded JSON keeps its bytes
	if err := enc.Encode(record); err != nil {
		return nil, err
	}
	raw := line.text
	for _, object := range objects {
		raw = append(binary.BigEndian.AppendUint32(raw, uint32(len(object))), object...) //nolint:gosec // bbolt takes no record of 2 GiB
	}
	return binary.BigEndian.AppendUint32(raw, checksum([]byte(key), raw)), nil
}

// lineWriter leaves room for the rest of a record, which then takes one allocation.
type lineWriter struct {
	text  []byte
	spare int
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.text = append(append(make([]byte, 0, len(w.text)+len(p)+w.spare), w.text...), p...)
	return len(p), nil
}

// intact says whether a record passes its checksum.
func intact(key, raw []byte) bool {
	end := len(raw) - crc32.Size
	return end >= 0 && binary.BigEndian.Uint32(raw[end:]) == checksum(key, raw[:end])
}

// decode reads a record that is intact.
func decode(table, key string, raw []byte, record recordPointer) error {
	line, rest, _ := bytes.Cut(raw[:len(raw)-crc32.Size], []byte("\n"))
	err := json.Unmarshal(line, record)
	if err == nil {
		err = readObjects(rest, objectsOf(record))
	}
	if err != nil {
		return fmt.Errorf("cannot read record %q of the store's table %s: %w", key, table, err)
	}
	return nil
}

// readObjects leaves the fields that a record ends before empty, so that a later release can add one.
func readObjects(raw []byte, fields []*json.RawMessage) error {
	for _, field := range fields {
		if len(raw) < lengthSize {
			break
		}
		end := lengthSize + int64(binary.BigEndian.Uint32(raw))
		if end > int64(len(raw)) {
			return io.ErrUnexpectedEOF
		}
		*field, raw = append(json.RawMessage(nil), raw[lengthSize:end]...), raw[end:]
	}
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum follows each record, because bbolt checks only its headers, and a flipped
// bit would otherwise reach Git under someone's name.
func checksum(key, text []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, text)
}
