package files

import (
	"regexp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/snapshot"
)

// command is what a pasted command line says about the output below it.
type command struct {
	namespace string
	// logsOf is the pod whose log it prints.
	logsOf string
	// selective means that its lists leave objects out.
	selective bool
}

var (
	programs    = []string{"kubectl", "aws ec2 ", "tccli ", "k get ", "k describe ", "k logs ", "oc get ", "oc describe ", "oc logs "}
	commandLine = regexp.MustCompile(`^(?:\S.{0,120}?[$#>%❯]|\s*[$#>%❯➜λ+].{0,60}?)?\s*(?:sudo |k3s |microk8s )*(kubectl|oc|k|aws|tccli)(?:\.exe)? +(\S.*)$`)
)

func parseCommand(line string) (command, bool) {
	if !slices.ContainsFunc(programs, func(program string) bool { return strings.Contains(line, program) }) {
		return command{}, false
	}
	match := commandLine.FindStringSubmatch(line)
	if match == nil {
		return command{}, false
	}
	var typed command
	var operands []string
	arguments := match[2]
	if end := strings.IndexAny(arguments, "|>;&#"); end >= 0 {
		arguments = strings.TrimSuffix(arguments[:end], " 2")
	}
	for words := strings.Fields(arguments); len(words) > 0; words = words[1:] {
		flag, value, joined := strings.Cut(words[0], "=")
		if !joined && len(words) > 1 && slices.Contains(valueFlags, flag) {
			value, words = words[1], words[1:]
		}
		switch {
		case flag == "-n" || flag == "--namespace":
			typed.namespace = strings.Trim(value, `"'`)
		case flag == "--selector" || flag == "--field-selector" || strings.HasPrefix(flag, "-l"):
			typed.selective = true
		case !strings.HasPrefix(flag, "-"):
			operands = append(operands, words[0])
		}
	}
	if len(operands) > 1 && operands[0] == "logs" && !typed.selective {
		if pod := strings.TrimPrefix(operands[1], "pod/"); !strings.ContainsAny(pod, "/$") {
			typed.logsOf = pod
		}
	}
	// kubectl wraps several named objects in a List too.
	if len(operands) > 2 && operands[0] == "get" {
		typed.selective = true
	}
	return typed, true
}

var valueFlags = []string{
	"-n", "--namespace", "-l", "--selector", "--field-selector", "-c", "--container", "-o", "--output",
	"--context", "--kubeconfig", "--tail", "--since", "--sort-by", "--chunk-size", "--request-timeout", "--as", "--cluster", "--user", "--server", "-v",
}

func (c command) podNamed(name string) snapshot.Key {
	if name == "" {
		return snapshot.Key{}
	}
	return snapshot.Key{Namespace: c.namespace, Name: name}
}
