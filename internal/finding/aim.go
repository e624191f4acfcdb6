package finding

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Aim holds the flags that point a program, or one of its subcommands, at the cluster or account that was read.
// Each flag is quoted for a shell, such as --context=prod or -f saved.
type Aim map[string][]string

// Command returns a command line in which each call of those programs ends with the flags that it lacks.
func (a Aim) Command(line string) string {
	parsed, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return line // A test parses every command that we print.
	}
	added := map[uint]string{}
	syntax.Walk(parsed, func(node syntax.Node) bool {
		if call, isCall := node.(*syntax.CallExpr); isCall && len(call.Args) > 1 {
			added[call.End().Offset()] = a.missingFrom(call.Args)
		}
		return true
	})
	var aimed strings.Builder
	for i := range len(line) {
		aimed.WriteByte(line[i])
		aimed.WriteString(added[uint(i+1)])
	}
	return aimed.String()
}

func (a Aim) missingFrom(words []*syntax.Word) (flags string) {
	if words[0].Lit() == "xargs" {
		words = words[1:]
	}
	program := words[0].Lit()
	for _, flag := range slices.Concat(a[program], a[program+" "+words[min(1, len(words)-1)].Lit()]) {
		name, _, _ := strings.Cut(strings.Replace(flag, " ", "=", 1), "=")
		if !slices.ContainsFunc(words, func(word *syntax.Word) bool {
			first, isPlain := word.Parts[0].(*syntax.Lit)
			return isPlain && strings.HasPrefix(first.Value+"=", name+"=")
		}) {
			flags += " " + flag
		}
	}
	return flags
}

// Steps returns a copy of some steps with their commands aimed.
func (a Aim) Steps(steps []Step) []Step {
	steps = slices.Clone(steps)
	for i := range steps {
		steps[i].Command = a.Command(steps[i].Command)
	}
	return steps
}
