package yamledit

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/object"
)

var readCases = []struct{ name, src, want string }{
	{"booleans", "a: [on, yes, N, Off, 'on', tRUE]\n", `1 {"a":[true,true,false,false,"on","tRUE"]}`},
	{"numbers", "a: [0755, 089, 0o17, 0x1F, 0b11, 1_000, 1e3, 1.0, .5, +1, 1.2.3]\n", `1 {"a":[493,89,15,31,3,1000,1000,1,0.5,1,"1.2.3"]}`},
	{"times", "a: [2001-01-02, 2001-01-02T03:04:05Z, 12:30]\n", `1 {"a":["2001-01-02","2001-01-02T03:04:05Z","12:30"]}`},
	{"tags", "a: [!!str 1, !!int '1', !!binary aGk=, !x 1, ! 1, !!null '']\n", `1 {"a":["1",1,"hi","1","1",null]}`},
	{"lone tag", "a:\n  !\nb:\n! c: 1\n", `1 {"a":"","b":null,"c":1}`},
	{"keys", "{80: a, on: b, 1.50: c, 0x10: d}\n", `1 {"1.5":"c","16":"d","80":"a","true":"b"}`},
	{"the later key wins", "a: 1\na: 2\n", `1 {"a":2}`},
	{"merges", "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 0, <<: [*a, *b], r: 3, '<<': 1}\n", `1 {"a":{"p":1,"q":1},"b":{"q":2,"r":2},"c":{"<<":1,"p":1,"q":1,"r":3}}`},
	{"separators", "# c\n---\n---\na: 1\n...\n--- # c\n\nb: 1\n---# c\n- list\n---\ntext\n---  \nc: 1\n---", `4 {"a":1} 8 {"b":1} 14 {"c":1}`},
	{"text after the end marker", "a: 1\n...\n'b: 1\n", `1 {"a":1}`},
	{"block without final newline", "a: |\n  x", `1 {"a":"x\n"}`},
	{"doubled CR", "a: |\r\r\n  x\r\r\n  z\r\r\nb: 1\r\r\n", `1 {"a":"x\nz\n","b":1}`},
	{"joined files with BOMs", bom + "a: 1\n---\n" + bom + "b: 1\n", `1 {"a":1} 3 {"b":1}`},
	{"JSON", "\n{\n\t\"a\": \"\\/\\ud83d\\ude00\",\n\t\"b\": [1.0, 1e2, -0.5]\n}", `2 {"a":"/😀","b":[1,100,-0.5]}`},
	{"JSON stream", "{\"a\":1}{\"b\":1}\n\n{\"c\":1}\n", `1 {"a":1} 1 {"b":1} 3 {"c":1}`},
	{"JSON, then YAML", "{\"a\":1}\n---\nb: 1\n", `1 {"a":1} 3 {"b":1}`},
	{"nearly JSON", "{\"a\": 1, # c\n}\n", `1 {"a":1}`},
	{"List", "kind: List\nitems:\n- kind: A\n- kind: List\n  items:\n  - kind: B\n", `3 {"kind":"A"} 6 {"kind":"B"}`},
	{"typed list", "apiVersion: v1\nkind: ConfigMapList\nitems:\n- data: {}\n", `4 {"apiVersion":"v1","data":{},"kind":"ConfigMap"}`},
	{"empty List", "kind: List\nitems:\n", ``},
	{"no List", "kind: AllowList\nitems: [a]\n", `1 {"items":["a"],"kind":"AllowList"}`},
}

func describe(f *File) string {
	var parts []string
	for _, d := range f.Documents() {
		parts = append(parts, fmt.Sprintf("%d %s", d.Line, object.Encode(d.Value)))
	}
	return strings.Join(parts, " ")
}

func TestParseReadsAsKubectl(t *testing.T) {
	for _, c := range readCases {
		t.Run(c.name, func(t *testing.T) {
			f := mustParse(t, c.src)
			if got := describe(f); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			agreeWithKubectl(t, f)
		})
	}
}

func TestLoneCarriageReturnsHideNoDocument(t *testing.T) {
	if got, want := describe(mustParse(t, "a: 1\r---\rb: 1\r")), `1 {"a":1} 3 {"b":1}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEncodingsAreWrittenBack(t *testing.T) {
	utf16 := func(order binary.ByteOrder) func(string) []byte {
		return func(s string) []byte {
			out := make([]byte, 2+2*len(s))
			for i, r := range []rune(bom + s) {
				order.PutUint16(out[2*i:], uint16(r))
			}
			return out[:2*len([]rune(bom+s))]
		}
	}
	for name, encode := range map[string]func(string) []byte{
		"UTF-16LE": utf16(binary.LittleEndian),
		"UTF-16BE": utf16(binary.BigEndian),
		"Latin-1":  func(s string) []byte { return []byte(strings.ReplaceAll(s, "é", "\xe9")) },
	} {
		f, err := Parse("a.yaml", encode("# café\r\na: 1 # é\r\n"))
		if err == nil {
			f, err = f.Update(0, object.Object{"a": 2}, nil)
		}
		if err != nil || !bytes.Equal(f.Bytes(), encode("# café\r\na: 2 # é\r\n")) {
			t.Errorf("%s: got %v, %v", name, f, err)
		}
	}
}

func TestBrokenFilesNameTheirLine(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	nest := func(n int, inner string) string { return strings.Repeat("[", n) + inner + strings.Repeat("]", n) }
	for _, c := range []struct {
		name, src string
		code      Code
		line      int
		words     string
	}{
		{"first line", "a: b: c\nb: 1\n", Syntax, 1, "not valid YAML"},
		{"indentation", "a: 1\n---\nb:\n  c:\n    d: 1\n    e: 1\n   f: 1\ng: 1\n", Syntax, 7, "expected key"},
		{"dash in a map", "a:\n  b: 1\n  c: 1\n  - d\n", Syntax, 4, "expected key"},
		{"missing colon", "a: 1\nb\nc: 1\n", Syntax, 2, "':'"},
		{"tab", "a:\r\n  b: {}\r\n\tc: 1\r\n", Syntax, 3, "not tabs"},
		{"open quote", "a: 1\nb: \"x\nc: 1\n", Syntax, 2, "never closed"},
		{"open quote before another", "a: 1\nb: \"x\nc: 1\nd: \"x\"\n", Syntax, 2, "never closed"},
		{"open bracket", "a: 1\nb: [x\nc: 1\n", Syntax, 2, "']'"},
		{"control character", "a: 1\nb: \x01\nc: 1\n", Syntax, 2, "control"},
		{"anchor of another document", "a: &hunter2 1\n---\nb: 1\npassword: *hunter2\n", Syntax, 4, "quotes"},
		{"wrong tag", "a: 1\nb: !!int hunter2\n", Syntax, 2, "!!int"},
		{"infinity", "a: 1\nb: .inf\n", Syntax, 2, "quotes"},
		{"template", "a: 1\nb: {{ .Values.b }}\n", Syntax, 2, "template"},
		{"merge conflict", "a: 1\n<<<<<<< HEAD\nb: 1\n=======\n", Syntax, 2, "conflict"},
		{"Markdown", "```yaml\na: 1\n```\n", Syntax, 1, "Markdown"},
		{"no-break space", "a:\u00a01\nb: 1\n", Syntax, 2, "no-break space"},
		{"JSON with a comment", "// c\n{\n  \"a\": 1\n}\n", Syntax, 1, "slash"},
		{"first line indented", " apiVersion: v1\nkind: Pod\n", Syntax, 2, "indentation"},
		{"merged scalar", "a: 1\n<<: x\n", Syntax, 2, "<<"},
		{"directive", "%YAML 1.1\n---\na: 1\n", Syntax, 1, "directives"},
		{"text after a separator", "a: 1\n--- {b: 1}\n", Syntax, 2, "separator"},
		{"JSON", "{\n  \"a\": 1\n  \"b\": 1\n}\n", Syntax, 3, "not valid JSON"},
		{"truncated JSON", "{}\n{}\n{\n  \"a\": 1\n", Syntax, 4, "not valid JSON"},
		{"half a UTF-16 character", "\xff\xfea", Syntax, 0, "UTF-16"},
		{"large", strings.Repeat("#", MaxSize+1), TooLarge, 0, "16 MiB"},
		{"deep", "a: 1\nb: " + nest(200, ""), TooDeep, 2, "200 levels"},
		{"very deep", "a: " + nest(50000, ""), TooDeep, 1, "200 levels"},
		{"deep JSON", `{"a":` + nest(200, "") + "}", TooDeep, 1, "200 levels"},
		{"very deep JSON", `{"a":` + nest(50000, "") + "}", TooDeep, 1, "200 levels"},
		{"deep by alias", "a: &a " + nest(150, "") + "\nb: " + nest(150, "*a"), TooDeep, 2, "200 levels"},
		{"alias bomb", bomb, AliasBomb, 7, "alias bomb"},
		{"alias loop", "a: &a\n  b: *a\n", AliasBomb, 2, "never ends"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := Parse("a.yaml", []byte(c.src))
			e := errorOf(t, err)
			if e.Code != c.code || e.Line != c.line || !strings.Contains(e.Message, c.words) || strings.Contains(e.Message, "hunter2") {
				t.Errorf("got %s: %v", e.Code, e)
			}
			if c.code == Syntax && c.line > 0 && e.Message != strayText {
				if _, err := kubectlValues([]byte(c.src)); err == nil {
					t.Error("kubectl accepts this file")
				}
			}
		})
	}
	mustParse(t, "a: "+nest(199, "x"))
}

func TestLine(t *testing.T) {
	f := mustParse(t, "a: 1\n---\nkind: List\nitems:\n- base: &b\n    p: 1\n  m:\n    <<: *b\n  ports:\n  - port: 1\n  - name: x\n    port: 2\n")
	var got []int
	for _, text := range []string{"ports", "ports[port=2,protocol=TCP]", "ports[port=2].port", "ports[port=3].port", "m.p", "m.q", "absent"} {
		path, err := object.ParsePath(text)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, f.Line(1, path, testShape))
	}
	got = append(got, f.LineAt(1, []string{"ports", "1", "port"}), f.LineAt(1, []string{"ports", "7"}), f.LineAt(2, nil))
	if want := []int{9, 11, 12, 9, 6, 7, 5, 12, 9, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
