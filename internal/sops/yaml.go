package sops

import (
	"regexp"

	"go.yaml.in/yaml/v3"
)

var (
	// sops reads YAML 1.2 and kubectl reads 1.1, so only what is text in both stays bare.
	bareText    = regexp.MustCompile(`^(ENC\[\S+\]|[A-Za-z_][\w./-]*|\d+\.\d+\.\d+|\^\([\w|]+\)\$)$`)
	keywordText = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

func text(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if !bareText.MatchString(value) || keywordText.MatchString(value) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func block(lines string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: lines, Style: yaml.LiteralStyle}
}

func mapping(keysAndValues ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: keysAndValues}
}
