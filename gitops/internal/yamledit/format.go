package yamledit

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/reverser/reverser/internal/object"
)

// Format writes an object as a new YAML document, with its keys in the order in
// which people type them.
func Format(obj object.Object) []byte {
	return writer{style: defaultStyle}.appendDocument(nil, canonical(obj))
}

// canonical gives an object the types that reading it back will give.
func canonical(obj object.Object) object.Object {
	if isCanonical(obj) {
		return obj
	}
	if decoded, err := object.Decode(object.Encode(obj)); err == nil && decoded != nil {
		return decoded
	}
	return obj
}

// isCanonical says whether JSON is sure to give a value back as it is.
func isCanonical(value any) bool {
	switch value := value.(type) {
	case nil, bool, int64:
		return true
	case string:
		return utf8.ValidString(value)
	case object.Object:
		for key, entry := range value {
			if !utf8.ValidString(key) || !isCanonical(entry) {
				return false
			}
		}
		return value != nil
	case []any:
		return value != nil && !slices.ContainsFunc(value, func(item any) bool { return !isCanonical(item) })
	}
	return false
}

// maxKey is the longest key that YAML allows without a question mark before it.
const maxKey = 1024

// writer writes new text. What it returns starts in mid-line and has no final line break.
type writer struct {
	style
	// noBlocks has strings of several lines quoted.
	noBlocks bool
	// bareKey is a key to leave unquoted.
	bareKey string
}

func (w writer) document(obj object.Object) string { return string(w.appendDocument(nil, obj)) }

func (w writer) pair(key string, value any, indent int) string {
	return string(w.appendPair(nil, key, value, indent))
}

func (w writer) item(value any, field string, indent int) string {
	return string(w.appendItem(nil, value, field, indent))
}

// value writes what follows a colon or dash: the part on that line, and the lines below.
func (w writer) value(value any, field string, indent int, item bool) (head, body string) {
	text := string(w.appendValue(nil, value, field, indent, item))
	head, _, _ = strings.Cut(text, w.eol)
	return head, text[len(head):]
}

func (w writer) appendDocument(out []byte, obj object.Object) []byte {
	switch {
	case w.json:
		return appendAll(out, w.spread(obj, topLevel, ""), w.eol)
	case len(obj) == 0:
		return appendAll(out, "{}", w.eol)
	}
	return appendAll(w.appendCollection(out, obj, topLevel, 0), w.eol)
}

// appendCollection writes a map or list in block style, its entries at a column.
func (w writer) appendCollection(out []byte, value any, field string, indent int) []byte {
	var eol, margin string // none before the first entry
	switch value := value.(type) {
	case object.Object:
		for _, key := range w.order(field).keys(value) {
			out, eol, margin = w.appendPair(appendAll(out, eol, margin), key, value[key], indent), w.eol, spaces(indent)
		}
	case []any:
		for _, item := range value {
			out, eol, margin = w.appendItem(appendAll(out, eol, margin), item, field, indent), w.eol, spaces(indent)
		}
	}
	return out
}

func (w writer) appendPair(out []byte, key string, value any, indent int) []byte {
	name := w.key(key, false)
	if len(name) >= maxKey {
		name = "? " + name + w.eol + spaces(indent)
	}
	return w.appendValue(appendAll(out, name, ":"), value, key, indent, false)
}

func (w writer) appendItem(out []byte, value any, field string, indent int) []byte {
	if size(value) > 0 {
		return w.appendCollection(appendAll(out, "-", spaces(w.dashWidth-1)), value, field, indent+w.dashWidth)
	}
	return w.appendValue(appendAll(out, "-", spaces(w.dashWidth-2)), value, field, indent, true)
}

func (w writer) appendValue(out []byte, value any, field string, indent int, item bool) []byte {
	step := w.indent
	if item {
		step = w.dashWidth
	} else if _, list := value.([]any); list {
		step = w.listIndent
	}
	if size(value) > 0 {
		return w.appendCollection(appendAll(out, w.eol, spaces(indent+step)), value, field, indent+step)
	}
	if s, ok := value.(string); ok && !w.noBlocks && strings.Contains(s, "\n") && fitsBlock(s) {
		step = min(step, 9)
		return appendAll(out, " ", blockHeader('|', s, step), w.blockLines(s, indent+step))
	}
	return appendAll(out, " ", w.inline(value, field, false))
}

func appendAll(out []byte, texts ...string) []byte {
	for _, text := range texts {
		out = append(out, text...)
	}
	return out
}

func (w writer) blockLines(s string, indent int) string {
	var b strings.Builder
	for line := range strings.SplitSeq(strings.TrimSuffix(s, "\n"), "\n") {
		if b.WriteString(w.eol); line != "" {
			b.WriteString(spaces(indent) + line)
		}
	}
	return b.String()
}

func fitsBlock(s string) bool {
	return strings.TrimSpace(s) != "" && !strings.ContainsFunc(s, func(r rune) bool { return r != '\n' && r != '\t' && needsEscape(r) })
}

func blockHeader(indicator byte, s string, step int) string {
	header := string(indicator)
	if first := strings.TrimLeft(s, "\n")[0]; first == ' ' || first == '\t' {
		header += strconv.Itoa(step)
	}
	switch trailingBreaks(s) {
	case 0:
		return header + "-"
	case 1:
		return header
	}
	return header + "+"
}

func trailingBreaks(s string) int { return len(s) - len(strings.TrimRight(s, "\n")) }

// inline writes a value on one line. Inside brackets, fewer strings can go unquoted.
func (w writer) inline(value any, field string, inFlow bool) string {
	var entries []string
	switch value := value.(type) {
	case object.Object:
		for _, key := range w.order(field).keys(value) {
			entries = append(entries, w.flowKey(key)+w.inline(value[key], key, true))
		}
		return "{" + strings.Join(entries, w.comma) + "}"
	case []any:
		for _, item := range value {
			entries = append(entries, w.inline(item, field, true))
		}
		return "[" + strings.Join(entries, w.comma) + "]"
	case string:
		return w.text(value, inFlow)
	case float64:
		// YAML 1.1 takes an exponent only after a decimal point.
		s := string(object.Encode(value))
		if !strings.Contains(s, ".") {
			s = strings.Replace(s, "e", ".0e", 1)
		}
		return s
	}
	return string(object.Encode(value))
}

func (w writer) key(key string, inFlow bool) string {
	if key != "" && key == w.bareKey {
		return key
	}
	return w.text(key, inFlow)
}

func (w writer) flowKey(key string) string {
	name := w.key(key, true)
	if len(name) >= maxKey && !w.json {
		name = "? " + name
	}
	return name + w.colon
}

// spread writes JSON with one entry a line, for a line that starts with margin.
func (w writer) spread(value any, field, margin string) string {
	if size(value) == 0 {
		return w.inline(value, field, true)
	}
	var entries []string
	inner, brackets := margin+w.unit, "[]"
	switch value := value.(type) {
	case object.Object:
		brackets = "{}"
		for _, key := range w.order(field).keys(value) {
			entries = append(entries, w.flowKey(key)+w.spread(value[key], key, inner))
		}
	case []any:
		for _, item := range value {
			entries = append(entries, w.spread(item, field, inner))
		}
	}
	return brackets[:1] + w.eol + inner + strings.Join(entries, ","+w.eol+inner) + w.eol + margin + brackets[1:]
}

// text writes a string on one line, in quotes only if it needs them.
func (w writer) text(s string, inFlow bool) string {
	switch {
	case w.json:
		return quoted(s, '"')
	case fitsPlain(s, inFlow):
		return s
	}
	return quoted(s, w.quote)
}

// typedElsewhere matches what some YAML 1.1 or 1.2 parser reads as no string,
// though kubectl does: numbers of any size or base, dates, and = and <<.
var typedElsewhere = regexp.MustCompile(`^(?:[-+]?(?:0[xX][0-9a-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+|` +
	`(?:[0-9][0-9_]*(?:\.[0-9_]*)?|\.[0-9_]+)(?:[eE][-+]?[0-9]+)?|[0-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?)|` +
	`[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:(?:[Tt]| +)[0-9]{1,2}:[0-9].*)?|=|<<)$`)

func fitsPlain(s string, inFlow bool) bool {
	if _, ok := plainValue(s).(string); !ok || (strings.ContainsAny(s[:1], "+-.0123456789=<") && typedElsewhere.MatchString(s)) {
		return false
	}
	if strings.ContainsAny(s[:1], "?:,[]{}#&*!|>'\"%@`") || s == "-" || strings.TrimSpace(s) != s || strings.HasSuffix(s, ":") {
		return false
	}
	for _, prefix := range []string{"- ", "---", "..."} {
		if strings.HasPrefix(s, prefix) {
			return false
		}
	}
	return !strings.Contains(s, ": ") && !strings.Contains(s, " #") && !strings.ContainsFunc(s, needsEscape) &&
		(!inFlow || !strings.ContainsAny(s, ",[]{}?"))
}

func needsEscape(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7F
	}
	return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' || r == '\uFEFF' || r == 0xFFFE || r == 0xFFFF
}

// quoted uses double quotes where single ones cannot hold the string.
func quoted(s string, quote byte) string {
	if quote != '\'' || strings.ContainsFunc(s, needsEscape) {
		quote = '"'
	}
	return string(quote) + escaped(s, quote) + string(quote)
}

// escaped uses only the escapes that YAML and JSON share.
func escaped(s string, quote byte) string {
	if quote == '\'' {
		return strings.ReplaceAll(s, "'", "''")
	}
	if quote != '"' {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if i := strings.IndexRune("\"\\\n\r\t", r); i >= 0 {
			b.WriteString(`\` + `"\nrt`[i:i+1])
		} else if needsEscape(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
