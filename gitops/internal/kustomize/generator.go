package kustomize

import (
	"bytes"
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/reverser/reverser/gitops/internal/yamledit"
	"github.com/reverser/reverser/internal/object"
)

// The fields that generate objects.
const (
	FieldConfigMaps = "configMapGenerator"
	FieldSecrets    = "secretGenerator"
)

// Generator is an entry that makes a ConfigMap or a Secret, or adds to one. Its source's Position is its place in the field.
type Generator struct {
	// Field is FieldConfigMaps, FieldSecrets, or "generators" for a configuration of the built-in plugin.
	Field string
	types.GeneratorArgs
	// Inputs are the paths of its env files and other files.
	Inputs []string
	// nth tells apart the entries of one name in one kustomization.
	nth int
}

// Amends says whether the source changes an object that an earlier one has made.
func (s *Source) Amends() bool {
	return s.Generator != nil && (s.Generator.Behavior == "merge" || s.Generator.Behavior == "replace")
}

// FileSource splits an item of a generator's files.
func FileSource(text string) (key, file string) {
	if key, file, keyed := strings.Cut(text, "="); keyed {
		return key, file
	}
	return path.Base(text), text
}

type rawFile struct {
	src       []byte
	encrypted bool
}

// sopsValue begins each value that SOPS has encrypted, in any format.
const sopsValue = "ENC[AES256_GCM,"

// Ciphertext says whether a file of any format is encrypted, in whole or in part.
func Ciphertext(name string, src []byte) bool {
	return bytes.Contains(src, []byte(sopsValue)) || isOpaque(name, src)
}

func isOpaque(name string, src []byte) bool {
	// The signs are at the start, and the rest may be long and no YAML at all.
	_, err := yamledit.Parse(name, src[:min(len(src), 1024)])
	e, is := errors.AsType[*yamledit.Error](err)
	return is && e.Code == yamledit.Opaque
}

// HoldsCiphertext says whether a value that SOPS has encrypted has found its way into an object.
func HoldsCiphertext(obj object.Object) bool {
	return anyText(obj, func(text string) bool { return strings.Contains(text, sopsValue) })
}

// IsInput says whether a generator of a full tree reads a file, and if so whether that is encrypted.
func (t *Tree) IsInput(name string) (is, encrypted bool) {
	return t.raw[name] != nil, t.raw[name] != nil && t.raw[name].encrypted
}

// Makers lists the sources of a rendered object: the one that makes it, and then the generators that amend it.
func (t *Tree) Makers(s *Source) []*Source {
	if s.rendered == nil || (s.ID.Kind != "ConfigMap" && s.ID.Kind != "Secret") {
		return []*Source{s}
	}
	return t.sourcesWhere(func(other *Source) bool {
		return other == s || (other.Generator != nil && other.rendered != nil && other.Key() == s.Key())
	})
}

func (l *loader) generators(layer *Layer) {
	add := func(field, kind string, i int, args types.GeneratorArgs) {
		l.generator(&Source{File: layer.File, Position: i, Line: layer.EntryLine(field, i), Layer: layer}, field, kind, args)
	}
	for i, entry := range layer.Spec.ConfigMapGenerator {
		add(FieldConfigMaps, "ConfigMap", i, entry.GeneratorArgs)
	}
	for i, entry := range layer.Spec.SecretGenerator {
		add(FieldSecrets, "Secret", i, entry.GeneratorArgs)
	}
}

func (l *loader) generator(s *Source, field, kind string, args types.GeneratorArgs) {
	metadata := object.Object{"name": args.Name}
	if args.Namespace != "" {
		metadata["namespace"] = args.Namespace
	}
	s.ID, s.Value = object.Identity{Kind: kind, Name: args.Name}, object.Object{"apiVersion": "v1", "kind": kind, "metadata": metadata}
	s.Generator, s.namespace = &Generator{Field: field, GeneratorArgs: args}, args.Namespace
	for _, earlier := range l.Sources {
		if earlier.Layer == s.Layer && earlier.ID == s.ID {
			s.Generator.nth++
		}
	}
	texts := slices.Clone(args.EnvSources)
	for _, text := range args.FileSources {
		_, file := FileSource(text)
		texts = append(texts, file)
	}
	for _, text := range texts {
		if name, isDir, ok := l.follow(s.Layer, reference{field, text}); ok && !isDir {
			l.readRaw(name)
			s.Generator.Inputs = append(s.Generator.Inputs, name)
		}
	}
	l.Sources = append(l.Sources, s)
}

func (l *loader) readRaw(name string) {
	l.reading = name
	file := cmp.Or(l.raw[name], l.knownRaw[name])
	if file == nil {
		src, err := l.files.ReadFile(name)
		l.err = cmp.Or(l.err, err)
		if file = (&rawFile{src: src, encrypted: Ciphertext(name, src)}); isOpaque(name, src) {
			file.src = nil // kustomize would fail on it, and the rest of the build is still of use
		}
	}
	if len(file.src) > yamledit.MaxSize {
		l.fault(&Problem{Code: CodeBrokenFile, File: name, Message: "this file is too large for a ConfigMap or a Secret; take it out of its generator"})
	}
	l.raw[name] = file
	l.size.bytes += len(file.src)
	l.uses[name]++
}
