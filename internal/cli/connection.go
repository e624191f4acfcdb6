package cli

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/text"
)

// connectionFlags returns the flags that aim a printed command at the cluster in use and at the same user, each after a space.
// It names the context even when that is the current one, which may have changed by the time that the command is pasted. Credentials are left out.
func (a *app) connectionFlags() string {
	return strings.Join(append([]string{""}, a.connectionWords()...), " ")
}

// flagWords turns pairs of a name and a value into shell words, and leaves out the empty values.
func flagWords(pairs ...string) (words []string) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			words = append(words, "--"+pair[0]+"="+text.Quote(pair[1]))
		}
	}
	return words
}

func (a *app) connectionWords() []string {
	given := a.kubeFlags
	kubeconfig, context := *given.KubeConfig, *given.Context
	if absolute, err := filepath.Abs(kubeconfig); kubeconfig != "" && err == nil {
		kubeconfig = absolute
	}
	if raw, err := given.ToRawKubeConfigLoader().RawConfig(); context == "" && err == nil {
		context = raw.CurrentContext
	}
	flags := flagWords("kubeconfig", kubeconfig, "context", context, "cluster", *given.ClusterName,
		"server", *given.APIServer, "user", *given.AuthInfoName, "as", *given.Impersonate)
	for _, group := range *given.ImpersonateGroup {
		flags = append(flags, flagWords("as-group", group)...)
	}
	return flags
}
