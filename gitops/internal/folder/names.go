package folder

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

// maxStem leaves room within the 255 bytes of a file name, and within Windows' 260 for a path.
const maxStem = 120

var (
	// What Windows takes for a device, whatever follows the first dot.
	deviceStem = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com[0-9]|lpt[0-9])(\.|$)`)
	// Files that some tool reads as its own settings.
	specialStem = regexp.MustCompile(`(?i)^(kustomization|chart|values([-_.].*)?|helmfile|skaffold|fleet|(docker-)?compose|package|.*\.sops|.*\.enc)$`)
	specialDir  = regexp.MustCompile(`(?i)^(rendered|templates|charts|kustomization(\.ya?ml)?|chart\.yaml)$`)
)

// fingerprint tells apart names that are spelled alike once they are made safe.
func fingerprint(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:4])
}

// safeWord turns any text into lower-case letters, digits, dots, dashes and
// underscores. A text that had to change gets its fingerprint.
func safeWord(text string) string {
	word := strings.Map(func(r rune) rune {
		if (r >= 'a' && r <= 'z') || (r >= '0' && r <= '9') || r == '.' || r == '_' {
			return r
		}
		return '-'
	}, strings.ToLower(text))
	word = strings.Trim(word[:min(len(word), maxStem)], "-._")
	if word == text && word != "" {
		return word
	}
	return strings.TrimPrefix(word+"-"+fingerprint(text), "-")
}

// ordinary takes from a folder's name or a file's stem any meaning that tools give it.
func ordinary(name string, special *regexp.Regexp) string {
	if len(name) > 2*maxStem-20 {
		name = name[:maxStem] + "-" + fingerprint(name)
	}
	if deviceStem.MatchString(name) || special.MatchString(name) || strings.HasPrefix(name, ".") {
		return "x-" + strings.ReplaceAll(name, ".", "-") + "-" + fingerprint(name)
	}
	return name
}
