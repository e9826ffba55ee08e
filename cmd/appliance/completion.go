package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCommand) Help() string {
	return `Load the script from your shell's start-up file; in zsh, after compinit.

Examples:

    source <(appliance completion bash)
    source <(appliance completion zsh)
    appliance completion fish | source`
}

func (c *completionCommand) Run(parsed *kong.Context, std streams) error {
	script := map[string]func([]completedCommand) string{"bash": bashScript, "zsh": zshScript, "fish": fishScript}[c.Shell]
	_, err := io.WriteString(std.Out, script(completedCommands(parsed.Model)))
	return err
}

// completedCommand is what a shell needs to know of a command.
type completedCommand struct {
	name, help string
	flags      []completedFlag
	arguments  choices
}

type completedFlag struct {
	long, short, help string
	takesValue        bool
	values            choices
}

// choices are what can be offered for a value. The zero value offers nothing.
type choices struct {
	words          []string
	files, folders bool
}

func choicesOf(value *kong.Value, placeholder string) choices {
	if value.Enum != "" {
		return choices{words: value.EnumSlice()}
	}
	placeholder = strings.ToUpper(placeholder)
	return choices{files: placeholder == "FILE" || placeholder == "PATH", folders: placeholder == "DIR"}
}

func completedCommands(model *kong.Application) (all []completedCommand) {
	for _, node := range model.Leaves(true) {
		command := completedCommand{name: node.Name, help: firstSentence(node.Help)}
		for _, group := range node.AllFlags(true) {
			for _, flag := range group {
				f := completedFlag{long: flag.Name, help: firstSentence(flag.Help), takesValue: !flag.IsBool(), values: choicesOf(flag.Value, flag.PlaceHolder)}
				if flag.Short != 0 {
					f.short = string(flag.Short)
				}
				command.flags = append(command.flags, f)
			}
		}
		if len(node.Positional) > 0 {
			command.arguments = choicesOf(node.Positional[0], node.Positional[0].Name)
		}
		all = append(all, command)
	}
	return all
}

func firstSentence(help string) string {
	sentence, _, _ := strings.Cut(help, ". ")
	return strings.TrimSuffix(sentence, ".")
}

func (f completedFlag) spellings() []string {
	if f.short == "" {
		return []string{"--" + f.long}
	}
	return []string{"--" + f.long, "-" + f.short}
}

// bashFrame needs neither the bash-completion package nor a bash newer than macOS's.
const bashFrame = `_appliance_offer() {
    local candidate
    while IFS= read -r candidate; do COMPREPLY+=("$candidate"); done < <(compgen "$@" -- "$word")
    if [[ $1 != -W ]]; then compopt -o filenames 2>/dev/null || :; fi
}

_appliance() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]}
    COMPREPLY=()
    # Bash splits --flag=value into three words.
    if [[ $word == = ]]; then word=; elif [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD-2]}; fi
    if ((COMP_CWORD == 1)); then
        _appliance_offer -W '%s --help'
        return
    fi
    case ${COMP_WORDS[1]} in
%s    esac
}

complete -F _appliance appliance
`

func bashScript(commands []completedCommand) string {
	offer := func(c choices) string {
		switch {
		case c.files:
			return "_appliance_offer -f"
		case c.folders:
			return "_appliance_offer -d"
		case len(c.words) > 0:
			return "_appliance_offer -W '" + strings.Join(c.words, " ") + "'"
		default:
			return ":"
		}
	}
	var names []string
	var cases strings.Builder
	for _, c := range commands {
		names = append(names, c.name)
		fmt.Fprintf(&cases, "    %s)\n        case $previous in\n", c.name)
		var flags choices
		for _, f := range c.flags {
			if flags.words = append(flags.words, "--"+f.long); f.takesValue {
				fmt.Fprintf(&cases, "        %s) %s ;;\n", strings.Join(f.spellings(), " | "), offer(f.values))
			}
		}
		fmt.Fprintf(&cases, "        *) if [[ $word == -* ]]; then %s; else %s; fi ;;\n        esac\n        ;;\n", offer(flags), offer(c.arguments))
	}
	return fmt.Sprintf(bashFrame, strings.Join(names, " "), cases.String())
}

// zshFrame works both when sourced and as a file in fpath.
const zshFrame = `#compdef appliance

_appliance() {
    local -a subcommands=(
%s    )
    if ((CURRENT == 2)); then
        _describe command subcommands
        return
    fi
    shift words
    ((CURRENT--))
    case $words[1] in
%s    esac
}

if [[ $funcstack[1] == _appliance ]]; then _appliance "$@"; else compdef _appliance appliance; fi
`

func zshScript(commands []completedCommand) string {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	escape := strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, ":", `\:`).Replace
	offer := func(c choices) string {
		switch {
		case c.files:
			return "_files"
		case c.folders:
			return "_files -/"
		case len(c.words) > 0:
			return "(" + strings.Join(c.words, " ") + ")"
		default:
			return "{false}" // an empty action would keep zsh from inserting a flag
		}
	}
	var names, cases strings.Builder
	for _, c := range commands {
		fmt.Fprintf(&names, "        %s\n", quote(c.name+":"+c.help))
		fmt.Fprintf(&cases, "    %s)\n        _arguments", c.name)
		for _, f := range c.flags {
			for _, spelling := range f.spellings() {
				value := ""
				if f.takesValue {
					if value = ":value:" + offer(f.values); strings.HasPrefix(spelling, "--") {
						spelling += "="
					}
				}
				fmt.Fprintf(&cases, " \\\n            %s", quote("*"+spelling+"["+escape(f.help)+"]"+value))
			}
		}
		fmt.Fprintf(&cases, " \\\n            %s\n        ;;\n", quote("*:argument:"+offer(c.arguments)))
	}
	return fmt.Sprintf(zshFrame, names.String(), cases.String())
}

func fishScript(commands []completedCommand) string {
	quote := func(text string) string { return "'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text) + "'" }
	offer := func(c choices) string {
		switch {
		case c.files:
			return " -F"
		case c.folders:
			return " -f -a '(__fish_complete_directories)'"
		case len(c.words) > 0:
			return " -f -a " + quote(strings.Join(c.words, " "))
		default:
			return " -f"
		}
	}
	var script strings.Builder
	for _, c := range commands {
		fmt.Fprintf(&script, "complete -c appliance -n __fish_use_subcommand -f -a %s -d %s\n", c.name, quote(c.help))
		inCommand := "complete -c appliance -n " + quote("contains -- "+c.name+" (commandline -opc)[2]")
		script.WriteString(inCommand + offer(c.arguments) + "\n")
		for _, f := range c.flags {
			script.WriteString(inCommand + " -l " + f.long)
			if f.short != "" {
				script.WriteString(" -s " + f.short)
			}
			if f.takesValue {
				script.WriteString(" -r" + offer(f.values))
			}
			script.WriteString(" -d " + quote(f.help) + "\n")
		}
	}
	return script.String()
}
