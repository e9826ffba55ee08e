package yamledit

import (
	"encoding/base64"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var decimal = regexp.MustCompile(`^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$`)

// plainValue is the meaning that kubectl, with YAML 1.1, gives to unquoted text.
// Timestamps and base 60 numbers stay strings there.
func plainValue(text string) any {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil
	case "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true
	case "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false
	case ".nan", ".NaN", ".NAN":
		return math.NaN()
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return math.Inf(1)
	case "-.inf", "-.Inf", "-.INF":
		return math.Inf(-1)
	}
	switch c := text[0]; {
	case c == '.':
		if fraction, err := strconv.ParseFloat(text, 64); err == nil {
			return fraction
		}
	case c == '+' || c == '-' || (c >= '0' && c <= '9'):
		digits := strings.ReplaceAll(text, "_", "")
		if whole, err := strconv.ParseInt(digits, 0, 64); err == nil {
			return whole
		}
		if huge, err := strconv.ParseUint(digits, 0, 64); err == nil {
			return float64(huge)
		}
		if fraction, err := strconv.ParseFloat(digits, 64); err == nil && decimal.MatchString(digits) {
			return fraction
		}
	}
	return text
}

func scalarValue(text, tag string, quoted bool) (value any, problem string) {
	switch tag {
	case "":
		if !quoted {
			return plainValue(text), ""
		}
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return nil, "the !!binary value is not base64"
		}
		return string([]rune(string(data))), ""
	case "!!null", "!!bool", "!!int", "!!float":
		if value = plainValue(text); !fitsTag(value, tag) {
			problem = "the value is no " + tag + "; correct it or remove the tag"
		}
		return value, problem
	}
	return text, ""
}

func fitsTag(value any, tag string) bool {
	switch value.(type) {
	case nil:
		return tag == "!!null"
	case bool:
		return tag == "!!bool"
	case int64, float64:
		return tag == "!!int" || tag == "!!float"
	}
	return false
}

func finite(f float64) bool { return !math.IsInf(f, 0) && !math.IsNaN(f) }

// number makes a whole number an int64, as the way through JSON does.
func number(f float64) any {
	if f == math.Trunc(f) {
		if whole, err := strconv.ParseInt(strconv.FormatFloat(f, 'f', -1, 64), 10, 64); err == nil {
			return whole
		}
	}
	return f
}

// keyName spells a key as kubectl does in JSON.
func keyName(key any) (string, bool) {
	switch key := key.(type) {
	case string:
		return key, true
	case bool:
		return strconv.FormatBool(key), true
	case int64:
		return strconv.FormatInt(key, 10), true
	case float64:
		return strings.NewReplacer("+Inf", ".inf", "-Inf", "-.inf", "NaN", ".nan").Replace(strconv.FormatFloat(key, 'g', -1, 32)), true
	}
	return "", false
}
