package yamledit

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/reverser/reverser/internal/object"
)

// oddSeparator matches separators that Parse takes on purpose though kubectl may miss them.
var oddSeparator = regexp.MustCompile(`\r---|---.*\r[^\n]|---#`)

// strayAsYAML finds the same refusal where it is reported in JSON's words.
func strayAsYAML(text string) bool {
	err := loadChunks(splitYAML(text), nil, keepValues)
	return err != nil && err.Message == strayText
}

// stopsEarly says that kubectl never reads to the end of some document, so that
// a fault there goes unnoticed. Parse looks further, and may name it.
func stopsEarly(text string) bool {
	return slices.ContainsFunc(splitYAML(text), func(c chunk) bool {
		_, err := kubectlValues([]byte(c.text + "\n@"))
		return err == nil && !endMarker.MatchString(c.text+"\n")
	})
}

// agreeWithSomeReading allows for keys such as 0 and "0" in one map, of which kubectl keeps one at random.
func agreeWithSomeReading(t *testing.T, file *File) {
	for range 200 {
		if values, err := kubectlValues(file.Bytes()); err == nil && object.Equal(chunkValues(file), values, nil) {
			return
		}
	}
	agreeWithKubectl(t, file)
}

// FuzzEdit holds any text to two rules: what kubectl reads, Parse reads the same;
// and an edit is either refused or right.
func FuzzEdit(f *testing.F) {
	for i, c := range allUpdateCases() {
		f.Add([]byte(c.before), uint64(i))
	}
	for i, c := range readCases {
		f.Add([]byte(c.src), uint64(i))
	}
	f.Fuzz(func(t *testing.T, src []byte, seed uint64) {
		file, err := Parse("fuzz.yaml", src)
		values, kubectlErr := kubectlValues(src)
		// kubectl's decoder gets its text from a reader that has dealt with encodings.
		accepted := kubectlErr == nil && utf8.Valid(src) && !bytes.Contains(src, []byte(bom)) && !oddSeparator.Match(src) && !losesLastLine(src) &&
			!slices.ContainsFunc(values, func(v any) bool { _, ok := v.(object.Object); return !ok })
		if err != nil {
			// Around a brace, kubectl skips white space that neither JSON nor YAML allows.
			accepted = accepted && !bytes.ContainsAny(src, "\v\f")
			// kubectl rejects an object that is cut short only after decoding it.
			if e := errorOf(t, err); accepted && e.Code == Syntax && e.Message != strayText && !strayAsYAML(string(src)) && !stopsEarly(string(src)) {
				t.Fatalf("kubectl accepts %q, but: %v", src, err)
			}
			return
		}
		if accepted && !object.Equal(chunkValues(file), values, nil) {
			agreeWithSomeReading(t, file)
		}
		r := rand.New(rand.NewPCG(seed, 4))
		for doc, d := range file.Documents() {
			want, _ := mutate(r, d.Value, &change{}).(object.Object)
			for _, edit := range []func() (*File, error){
				func() (*File, error) { return file.Update(doc, want, nil) },
				func() (*File, error) { return file.Append(want) },
				func() (*File, error) { return file.Remove(doc) },
			} {
				if edited, err := edit(); err == nil && accepted {
					agreeWithSomeReading(t, edited)
				} else if err != nil && errorOf(t, err).Message == crashed {
					t.Fatalf("editing %q panicked", src)
				}
			}
			if file.LineAt(doc, nil) != d.Line {
				t.Fatalf("two lines for document %d of %q", doc, src)
			}
		}
	})
}
