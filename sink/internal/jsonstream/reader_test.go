package jsonstream

import (
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

// decode reads any value, with nil for numbers and literals, and every other string as a stream.
func decode(r *Reader, stream bool) any {
	switch r.Peek() {
	case '{':
		object := map[string]any{}
		for key := range r.Members() {
			name := string(key)
			object[name] = decode(r, !stream)
		}
		return object
	case '[':
		array := []any{}
		for range r.Elements() {
			array = append(array, decode(r, !stream))
		}
		return array
	case '"':
		if !stream {
			return r.String(1 << 20)
		}
		var text []byte
		r.Stream(func(content io.Reader) { text, _ = io.ReadAll(iotest.OneByteReader(content)) })
		return string(text)
	}
	r.Skip()
	return nil
}

func withoutLiterals(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key := range v {
			v[key] = withoutLiterals(v[key])
		}
	case []any:
		for i := range v {
			v[i] = withoutLiterals(v[i])
		}
	case float64, bool:
		return nil
	}
	return value
}

func FuzzAgreesWithTheStandardDecoder(f *testing.F) {
	for _, seed := range []string{
		`{"a\u0062":[1,-2.5e+3,true,null,"x\n\"\\\/"],"":{}}`, ` ["\ud83d\ude00é", ["\ud83d", "\ud83d\u0041\ude00"]] `, `"]\\"`, `{"a":`, `[1,]`, "\"\\",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want any
		// Longer keys than maxKey are not told apart.
		valid := json.Unmarshal([]byte(text), &want) == nil && utf8.ValidString(text) && len(text) < maxKey
		want = withoutLiterals(want)
		for _, source := range []io.Reader{strings.NewReader(text), iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(text)))} {
			var r Reader
			r.Reset(source)
			if got := decode(&r, false); valid && (!reflect.DeepEqual(got, want) || r.More() || r.Err() != nil) {
				t.Errorf("got %#v (%v), want %#v", got, r.Err(), want)
			}
			r.Reset(strings.NewReader(text + " 7"))
			if r.Skip(); valid && r.Int() != 7 {
				t.Errorf("skipping went wrong: %v", r.Err())
			}
		}
	})
}

func TestWrongShapesAreSkipped(t *testing.T) {
	var r Reader
	r.Reset(strings.NewReader(`"too long" {"a":["}"]} null "ok"`))
	for i, misshapen := range []bool{true, true, false} {
		r.Misshapen = false
		if got := r.String(2); got != "" || r.Misshapen != misshapen {
			t.Errorf("value %d: %q, %v", i, got, r.Misshapen)
		}
	}
	if got := r.String(2); got != "ok" || r.Err() != nil {
		t.Errorf("got %q, %v", got, r.Err())
	}
}

func TestReadingResumesWhereverALineIsCut(t *testing.T) {
	const line = `{"a":{"b":["c\n\u0041",1,{"d":true}]},"e":"f\\"}`
	for cut := 1; cut < len(line); cut++ {
		for _, read := range []func(*Reader){(*Reader).Skip, func(r *Reader) { decode(r, false) }} {
			var r Reader
			r.Reset(strings.NewReader(line[:cut] + "\n" + `{"next":"line"}`))
			r.Lines = true
			read(&r)
			err := r.Err()
			r.Resume()
			if got := decode(&r, false); !errors.Is(err, ErrSyntax) || !reflect.DeepEqual(got, map[string]any{"next": "line"}) {
				t.Errorf("after %s: %v, then %v", line[:cut], err, got)
			}
		}
	}
}
