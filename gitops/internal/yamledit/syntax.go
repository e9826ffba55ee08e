package yamledit

import (
	"regexp"
	"sort"
	"strconv"
	"strings"
)

// maxSearch bounds the text in which an error's line is found by parsing again and again.
const maxSearch = 256 << 10

const unclosedQuote = "found unexpected end of stream"

var parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// complaint returns what the parser says about a text. It puts an empty line
// first, because the parser treats a position on the first line as none.
func complaint(text string) (line int, problem string) {
	if _, err := unmarshal("\n" + text); err != nil {
		return splitMessage(err)
	}
	return 0, ""
}

func splitMessage(err error) (line int, problem string) {
	match := parserMessage.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(match[1])
	return line, match[2]
}

// syntaxError finds the line at fault. The parser names the start of the
// surrounding block, or nothing, so this looks for the shortest run of lines
// that draws the same complaint.
func syntaxError(text string, err error) *Error {
	line, problem := splitMessage(err)
	if strings.Contains(problem, "max depth") {
		return tooDeep(max(line, 1))
	}
	if len(text) > maxSearch {
		return &Error{Syntax, max(line, 1), explain(problem, "", "")}
	}
	starts := []int{0}
	for at := 0; at < len(text); {
		at = nextLine(text, at)
		starts = append(starts, at)
	}
	named, _ := complaint(text)
	index := sort.Search(len(starts)-2, func(i int) bool {
		l, p := complaint(text[:starts[i+1]])
		return l == named && p == problem
	})
	// A quote left open is noticed only at the next one.
	if l, p := complaint(text[:starts[index]]); p == unclosedQuote && l >= 2 && l-2 < index {
		index, problem = l-2, p
	}
	if at := skipGap(text, 0); at < starts[index] && (strings.HasPrefix(text[at:], "//") || strings.HasPrefix(text[at:], "/*")) {
		return &Error{Syntax, countLines(text[:at]) + 1, "neither JSON nor YAML has comments that start with a slash; remove it"}
	}
	return &Error{Syntax, countLines(text[:starts[index]]) + 1, explain(problem, text[starts[max(index-1, 0)]:starts[index]], text[starts[index]:starts[index+1]])}
}

// explain adds the likely cause, from the line at fault and the one before it.
func explain(problem, before, line string) string {
	switch {
	case strings.HasPrefix(problem, "unknown anchor"):
		// The name stays out: it may be a password that starts with a star.
		problem = "an alias names no anchor of this document; if the value starts with *, put it in quotes"
	case problem == unclosedQuote:
		problem = "a quote is never closed"
	case strings.HasPrefix(line, "%"):
		problem = "kubectl does not accept directives such as %YAML; remove the line"
	case strings.HasPrefix(line, "<<<<<<<"):
		problem = "a merge conflict is not resolved"
	case strings.HasPrefix(line, "```"):
		problem = "a Markdown code fence was pasted with the text; remove it"
	case strings.Contains(before+line, ":\u00a0") || strings.HasPrefix(line[indentOf(line):], "\u00a0"):
		problem += "; a no-break space on this line or the one above must become a plain space"
	case strings.Contains(line, "\x00"):
		problem = "the text holds NUL bytes; save it as UTF-8"
	case strings.Contains(margin(line, 0), "\t"):
		problem += "; indent with spaces, not tabs"
	}
	return "not valid YAML: " + problem
}
