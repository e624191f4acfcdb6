package cli

import (
	"path/filepath"
	"strings"

	"github.com/podberth/podberth/internal/text"
)

// connectionFlags returns the flags that aim a printed command at the cluster in use and at the same user, each after a space.
// It names the context even when that is the current one, which may have changed by the time that the command is pasted. Credentials are left out.
func (a *app) connectionFlags() string {
	return strings.Join(append([]string{""}, a.connectionWords()...), " ")
}

func (a *app) connectionWords() (flags []string) {
	add := func(name, value string) {
		if value != "" {
			flags = append(flags, "--"+name+"="+text.Quote(value))
		}
	}
	given := a.kubeFlags
	kubeconfig, context := *given.KubeConfig, *given.Context
	if absolute, err := filepath.Abs(kubeconfig); kubeconfig != "" && err == nil {
		kubeconfig = absolute
	}
	if raw, err := given.ToRawKubeConfigLoader().RawConfig(); context == "" && err == nil {
		context = raw.CurrentContext
	}
	add("kubeconfig", kubeconfig)
	add("context", context)
	add("cluster", *given.ClusterName)
	add("server", *given.APIServer)
	add("user", *given.AuthInfoName)
	add("as", *given.Impersonate)
	for _, group := range *given.ImpersonateGroup {
		add("as-group", group)
	}
	return flags
}
