package jsonstream

import (
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var stringStops = byteSet("\"\\\n")

// String reads a string of at most limit bytes, and makes it valid UTF-8.
func (r *Reader) String(limit int) string {
	if !r.open('"') {
		return ""
	}
	var whole bool
	if r.text, whole = r.collect(r.text[:0], limit); !whole {
		r.Misshapen = true
		return ""
	}
	return strings.ToValidUTF8(string(r.text), string(utf8.RuneError))
}

// Stream gives read the content of a string, and skips what it leaves.
func (r *Reader) Stream(read func(content io.Reader)) {
	if !r.open('"') {
		return
	}
	content := &stringReader{outer: r}
	read(content)
	if !content.ended {
		r.skipString()
	}
}

type stringReader struct {
	outer   *Reader
	pending []byte
	escaped [utf8.UTFMax]byte
	ended   bool
}

func (s *stringReader) Read(p []byte) (n int, err error) {
	for n < len(p) {
		if len(s.pending) == 0 {
			if s.ended {
				return n, io.EOF
			}
			s.pending, s.ended = s.outer.piece(s.escaped[:0])
		}
		copied := copy(p[n:], s.pending)
		n, s.pending = n+copied, s.pending[copied:]
	}
	return n, nil
}

// collect appends the rest of a string, and reports whether that is within the limit.
func (r *Reader) collect(to []byte, limit int) ([]byte, bool) {
	for {
		piece, ended := r.piece(to[len(to):])
		if len(to)+len(piece) > limit {
			if !ended {
				r.skipString()
			}
			return to, false
		}
		if to = append(to, piece...); ended {
			return to, r.err == nil
		}
	}
}

// piece returns the next part of a string's content, which is valid until the next
// read. An escaped character is appended to spare.
func (r *Reader) piece(spare []byte) (content []byte, ended bool) {
	if r.err != nil || !r.need(1) || r.buf[r.pos] == '\n' {
		r.fail(ErrSyntax)
		return nil, true
	}
	if r.buf[r.pos] == '\\' {
		return utf8.AppendRune(spare, r.unescape()), false
	}
	content = r.buf[r.pos:]
	content = content[:span(content, stringStops)]
	r.pos += len(content)
	if ended = r.pos < len(r.buf) && r.buf[r.pos] == '"'; ended {
		r.pos++
	}
	return content, ended
}

func (r *Reader) unescape() rune {
	if r.need(2) {
		if i := strings.IndexByte(`"\/bfnrt`, r.buf[r.pos+1]); i >= 0 {
			r.pos += 2
			return rune("\"\\/\b\f\n\r\t"[i])
		}
	}
	first, ok := r.codeUnit()
	if !ok {
		r.fail(ErrSyntax)
		return utf8.RuneError
	}
	r.pos += codeUnitSize
	if !utf16.IsSurrogate(first) {
		return first
	}
	second, _ := r.codeUnit()
	pair := utf16.DecodeRune(first, second)
	if pair != utf8.RuneError {
		r.pos += codeUnitSize
	}
	return pair
}

const codeUnitSize = len(`\u0000`)

func (r *Reader) codeUnit() (rune, bool) {
	if !r.need(codeUnitSize) || string(r.buf[r.pos:r.pos+2]) != `\u` {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(r.buf[r.pos+2:r.pos+codeUnitSize]), 16, 16)
	return rune(unit), err == nil
}

// skipString passes over the rest of a string.
func (r *Reader) skipString() {
	for r.err == nil && r.advanceTo(stringStops) {
		switch c := r.buf[r.pos]; {
		case c == '"':
			r.pos++
			return
		case c == '\\' && r.need(2) && r.buf[r.pos+1] != '\n':
			r.pos += 2
		default:
			r.fail(ErrSyntax)
		}
	}
}
