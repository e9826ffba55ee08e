package yamledit

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"

	"github.com/reverser/reverser/internal/object"
)

func pick[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

// awkward writes YAML in every style that it knows, and shares no code with the editor.
type awkward struct {
	*rand.Rand
	serial       int
	anchors      bool
	maps, others []string
}

// tabAfterDash is the one place where YAML allows no tab before a comment.
var tabAfterDash = regexp.MustCompile(`(- *)\t`)

func generate(r *rand.Rand) string {
	g := &awkward{Rand: r, anchors: r.IntN(3) == 0}
	text := pick(r, "", "---\n", "# header\n\n")
	for i := range 1 + r.IntN(2) {
		if g.maps, g.others = nil, nil; i > 0 {
			text += pick(r, "---\n", "--- # next\n", "...\n---\n", "---\n---\n")
		}
		text += g.mapping(0, 3)
	}
	text = tabAfterDash.ReplaceAllString(text, "$1 ")
	if r.IntN(8) == 0 {
		values, _ := kubectlValues([]byte(text))
		raw, _ := json.MarshalIndent(values[0], "", pick(r, "  ", "\t", "    "))
		text = pick(r, string(raw), string(raw), string(object.Encode(values[0]))) + "\n"
	}
	if r.IntN(5) == 0 {
		text = strings.TrimSuffix(text, "\n")
	}
	if r.IntN(4) == 0 {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return pick(r, "", "", "", bom) + text
}

func (g *awkward) word() string {
	g.serial++
	return fmt.Sprintf("%s%d", pick(g.Rand, "a", "k", "w", "é", "日"), g.serial)
}

func (g *awkward) endLine() string {
	return pick(g.Rand, "", "", "", "  ", " # "+g.word(), "\t# it's [a: "+g.word()) + "\n"
}

func (g *awkward) between(indent int) string {
	return pick(g.Rand, "", "", "", "", "", "\n", spaces(indent)+"# "+g.word()+"\n", "\n# "+g.word()+"\n\n")
}

func (g *awkward) mapping(indent, depth int) string {
	text := ""
	if len(g.maps) > 0 && g.IntN(3) == 0 {
		text = spaces(indent) + "<<: " + pick(g.Rand, "*"+pick(g.Rand, g.maps...), "[*"+g.maps[0]+", *"+pick(g.Rand, g.maps...)+"]") + g.endLine()
	}
	for i := range 1 + g.IntN(4) {
		if i > 0 {
			text += g.between(indent)
		}
		key := g.word()
		text += spaces(indent) + pick(g.Rand, key, key, key, `"`+key+`"`, key+" ") + ":" + g.value(indent, depth, false)
	}
	return text
}

func (g *awkward) list(indent, depth int) string {
	text := ""
	for i := range 1 + g.IntN(4) {
		if i > 0 {
			text += g.between(indent)
		}
		text += spaces(indent) + "-"
		if inner := indent + pick(g.Rand, 2, 2, 4); depth > 0 && g.IntN(2) == 0 {
			text += pick(g.Rand, g.mapping, g.mapping, g.list)(inner, depth-1)[indent+1:]
		} else {
			text += g.value(indent, depth, true)
		}
	}
	return text
}

// value writes from after a colon or dash to the end of the value's last line.
func (g *awkward) value(indent, depth int, item bool) string {
	if len(g.others) > 0 && g.IntN(8) == 0 {
		return " *" + pick(g.Rand, g.others...) + g.endLine()
	}
	var text string
	anchor, isMap := fmt.Sprintf("x%d", g.serial), false
	g.serial++
	inner := indent + pick(g.Rand, 2, 2, 3, 4)
	switch choice := g.IntN(10); {
	case depth > 0 && choice < 3:
		text, isMap = g.endLine()+g.between(inner)+g.mapping(inner, depth-1), true
	case depth > 0 && choice < 5:
		if !item && g.IntN(2) == 0 {
			inner = indent
		}
		text = g.endLine() + g.between(inner) + g.list(inner, depth-1)
	case choice == 5:
		text = " " + g.flow(inner, 2) + g.endLine()
	case choice == 6:
		text = g.multiline(spaces(inner))
	default:
		text = pick(g.Rand, " ", " ", "   ") + pick(g.Rand, g.scalar(), g.scalar(), g.scalar(), "") + g.endLine()
		text += pick(g.Rand, "", "", "", "", "", spaces(inner+2)+"# "+g.word()+"\n")
	}
	if !g.anchors || g.IntN(5) > 0 {
		return text
	}
	if g.others = append(g.others, anchor); isMap {
		g.maps = append(g.maps, anchor)
	}
	return " &" + anchor + text
}

func (g *awkward) scalar() string {
	w := g.word()
	return pick(g.Rand, w, w, w+" "+w, "'"+w+" '' #'", `"`+w+`\t\" ]"`, fmt.Sprint(g.serial), "yes", "0755", "~", "1.5", "!!str 1", "2001-01-01", "{}", "[]")
}

func (g *awkward) multiline(pad string) string {
	a, b, c := g.word()+" "+g.word(), g.word()+" "+g.word(), g.word()
	switch g.IntN(6) {
	case 0:
		return " " + a + "\n" + pad + b + "\n\n" + pad + c + g.endLine()
	case 1:
		return " '" + a + "\n" + pad + b + "'" + g.endLine()
	case 2:
		return ` "` + a + `\n\` + "\n" + pad + b + "\n" + pad + c + `"` + g.endLine()
	}
	return " " + pick(g.Rand, "|", "|-", "|+", ">", ">-", ">+") + g.endLine() + pad + a + "\n" + pad + b + "\n" +
		pick(g.Rand, "", "\n", pad+"  "+g.word()+"\n", pad+"# text\n") + pad + c + "\n"
}

func (g *awkward) flow(indent, depth int) string {
	brackets, spread, inner := pick(g.Rand, "[]", "{}"), g.IntN(3) == 0, pick(g.Rand, "", " ")
	text := brackets[:1]
	count := 1 + g.IntN(3)
	for i := range count {
		switch {
		case spread:
			text += g.endLine() + g.between(indent) + spaces(indent)
		case i == 0:
			text += inner
		default:
			text += " "
		}
		if brackets == "{}" {
			text += g.word() + ": "
		}
		if depth > 0 && g.IntN(4) == 0 {
			text += g.flow(indent+2, depth-1)
		} else {
			text += g.scalar()
		}
		if i < count-1 || g.IntN(5) == 0 {
			text += ","
		}
	}
	if spread {
		inner = g.endLine() + spaces(indent)
	}
	return text + inner + brackets[1:]
}

var awkwardStrings = []string{
	"on", "no", "01234", "1e3", "12:30", "~", "", " ", "null", "0x1F", "1_000", ".5", "-", "- a", "a: b", "a #b", "a:", "*a", "&a", "!a", "? a",
	"a,b", "[a]", "{a}", "it's", `"q"`, `back\slash`, "${VAR}", "---", "...", "<<", "=", "%a", "@a", "a?b", "http://h:1/p", " lead", "trail ",
	"tab\there", "é日😀", "\u0085", "a\u2028b", "\u00a0", "\x00\x7f", "\uFEFF", "2024-01-02", "a\r\nb", "\n", "a\n", "a\nb", "a\n\n", "\na",
	" a\nb\n", "\ta\n", "a\n  b\nc\n", "a \n \nb", "a\n ", "# a\n---\nb\n", "\n\n a\n", long,
}

func randomValue(r *rand.Rand, depth int) any {
	switch choice := r.IntN(10); {
	case depth > 0 && choice == 0:
		fields := object.Object{}
		for range r.IntN(3) {
			fields[randomKey(r)] = randomValue(r, depth-1)
		}
		return fields
	case depth > 0 && choice == 1:
		items := []any{}
		for range r.IntN(3) {
			items = append(items, randomValue(r, depth-1))
		}
		return items
	case choice < 4:
		return pick[any](r, nil, true, false, r.Int64N(9999)-99, 0.25, 1e30)
	case choice < 6:
		return fmt.Sprint("new", r.IntN(9999))
	}
	return pick(r, awkwardStrings...)
}

func randomKey(r *rand.Rand) string {
	return pick(r, fmt.Sprint(pick(r, "a", "m", "z"), "-", r.IntN(999)), "name", "labels", pick(r, awkwardStrings...))
}
