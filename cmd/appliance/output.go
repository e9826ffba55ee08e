package main

import (
	"encoding/json"
	"io"
	"strconv"
	"strings"
)

// printJSON leaves <, > and & as they are, since messages quote manifests.
func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// quoted keeps a file's name from moving the cursor or starting a row of its own.
func quoted(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}
