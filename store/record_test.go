package store

import (
	"encoding/binary"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func sealed(key, text string) []byte {
	return binary.BigEndian.AppendUint32([]byte(text), checksum([]byte(key), []byte(text)))
}

func TestTheLayoutOfARecord(t *testing.T) {
	change := Change{Object: Ref{Name: "a\nb"}, Op: Create, After: json.RawMessage("{\n}")}
	want := sealed("key", `{"object":{"type":{"version":"","resource":"","kind":""},"name":"a\nb"},"op":"create","origin":"","seen":"0001-01-01T00:00:00Z"}`+
		"\n\x00\x00\x00\x00\x00\x00\x00\x03{\n}")
	raw, err := encode("key", new(change))
	if err != nil || string(raw) != string(want) {
		t.Fatalf("got %q, %v\nwant %q", raw, err, want)
	}
	var read Change
	err = decode("journal", "key", raw, &read)
	clear(raw) // the file's memory is valid only during a transaction
	if err != nil || !reflect.DeepEqual(read, change) {
		t.Errorf("read back %+v, %v", read, err)
	}
}

func TestARecordMayHaveFewerOrMoreObjects(t *testing.T) {
	for objects, want := range map[string]string{"": "", "\x00\x00\x00\x02{}\x00\x00\x00\x011": "{}"} {
		var live Live
		err := decode("seen", "key", sealed("key", `{"uid":"u"}`+"\n"+objects), &live)
		if err != nil || live.UID != "u" || string(live.Content) != want {
			t.Errorf("%q gave %+v, %v", objects, live, err)
		}
	}
	err := decode("seen", "key", sealed("key", "{}\n\x00\x00\x00\x09{}"), &Live{})
	if err == nil || !strings.Contains(err.Error(), `cannot read record "key"`) {
		t.Errorf("an object that is cut short gave %v", err)
	}
}
