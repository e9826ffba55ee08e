package sink

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"

	"github.com/reverser/reverser/store"
)

var errNoAudit = errors.New("it holds no audit events")

// batch reduces one request's body, with one event in memory at a time.
type batch struct {
	namespace string
	facts     []store.Fact
	outcomes  map[outcome]int
	// The body is taken for audit once it has shown a list or an event.
	sawList, sawEvent bool
}

// read takes a sequence of EventLists, Events and arrays of Events.
func (b *batch) read(body io.Reader) error {
	source := &lineSpotter{Reader: body}
	dec := json.NewDecoder(source)
	err := b.value(dec)
	switch {
	case source.spansLines(dec.InputOffset()) || err != nil && b.sawList:
		for err == nil {
			err = b.value(dec)
		}
	case !errors.Is(err, io.EOF):
		// JSON lines. Only here can reading go on after broken syntax.
		if b.lines(io.MultiReader(dec.Buffered(), source), err != nil); b.sawList || b.sawEvent {
			err = nil
		}
	}
	switch {
	case source.err != nil:
		return source.err
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case !b.sawList && !b.sawEvent:
		return errNoAudit
	}
	return nil
}

// lines starts with the rest of the first line.
func (b *batch) lines(rest io.Reader, firstIsBroken bool) {
	lines := bufio.NewReader(rest)
	if firstIsBroken {
		b.outcomes[invalid]++
		if _, err := lines.ReadBytes('\n'); err != nil {
			return
		}
	}
	for {
		line, readErr := lines.ReadBytes('\n')
		var err error
		for dec := json.NewDecoder(bytes.NewReader(line)); err == nil; {
			err = b.value(dec)
		}
		if !errors.Is(err, io.EOF) {
			b.outcomes[invalid]++
		}
		if readErr != nil {
			return
		}
	}
}

// value reads one top-level value. It returns io.EOF only if none began.
func (b *batch) value(dec *json.Decoder) error {
	token, err := dec.Token()
	switch {
	case err != nil:
		return err
	case token == json.Delim('['):
		err = b.items(dec)
	case token == json.Delim('{'):
		err = b.object(dec)
	default:
		return errNoAudit
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// items reads events up to the end of an array.
func (b *batch) items(dec *json.Decoder) error {
	b.sawList = true
	for dec.More() {
		var e event
		if err := b.add(&e, dec.Decode(&e)); err != nil {
			return err
		}
	}
	_, err := dec.Token()
	return err
}

// object reads the members of an EventList or an Event. Which it is may show
// only at its end, so all members but the items are set aside.
func (b *batch) object(dec *json.Decoder) error {
	members := map[string]json.RawMessage{}
	isList := false
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return err
		}
		if key, _ := token.(string); key == "items" {
			isList = true
			err = b.listItems(dec)
		} else {
			var raw json.RawMessage
			err = dec.Decode(&raw)
			members[key] = raw
		}
		if err != nil {
			return err
		}
	}
	if _, err := dec.Token(); err != nil {
		return err
	}
	if isList || string(members["kind"]) == `"EventList"` {
		b.sawList = true
		return nil
	}
	whole, err := json.Marshal(members)
	if err != nil {
		return err
	}
	var e event
	return b.add(&e, json.Unmarshal(whole, &e))
}

func (b *batch) listItems(dec *json.Decoder) error {
	token, err := dec.Token()
	switch {
	case err != nil || token == nil:
		return err
	case token == json.Delim('['):
		return b.items(dec)
	}
	return errors.New("its items are no array")
}

// add takes an event with the error of its decoding, and returns that error if nothing can be read past it.
func (b *batch) add(e *event, err error) error {
	b.sawEvent = b.sawEvent || e.Stage != ""
	if _, misshapen := errors.AsType[*json.UnmarshalTypeError](err); misshapen {
		b.outcomes[invalid]++
		return nil
	}
	if err != nil {
		return err
	}
	fact, outcome := e.fact(b.namespace)
	b.outcomes[outcome]++
	if outcome == recorded {
		b.facts = append(b.facts, fact)
	}
	return nil
}

// lineSpotter notes where the first line that is not blank ends, and keeps a
// failure to read apart from bad syntax.
type lineSpotter struct {
	io.Reader
	err     error
	offset  int64
	started bool
	lineEnd int64 // 0 until it is seen
}

func (s *lineSpotter) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		s.err = cmp.Or(s.err, err)
	}
	text := p[:n]
	s.offset += int64(n)
	if !s.started {
		text = bytes.TrimLeft(text, " \t\r\n")
		s.started = len(text) > 0
	}
	if s.lineEnd == 0 {
		if i := bytes.IndexByte(text, '\n'); i >= 0 {
			s.lineEnd = s.offset - int64(len(text)-i)
		}
	}
	return n, err
}

func (s *lineSpotter) spansLines(offset int64) bool { return s.lineEnd != 0 && offset > s.lineEnd }
