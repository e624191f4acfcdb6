package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/podberth/podberth/internal/text"
)

// The oldest and the newest Kubernetes that the tests run against.
var oldestTested, newestTested = version.MajorMinor(1, 34), version.MajorMinor(1, 37)

// strictFlags are kubectl's flags that make a command fail where it would otherwise go on.
type strictFlags struct {
	warningsAsErrors, matchServerVersion bool

	stderr   io.Writer
	mu       sync.Mutex
	warnings sets.Set[string]
}

func (s *strictFlags) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&s.warningsAsErrors, "warnings-as-errors", false,
		"Print the API server's warnings, and exit with code 1 at the end if there were any")
	flags.BoolVar(&s.matchServerVersion, "match-server-version", false, fmt.Sprintf(
		"Do not run unless the server has Kubernetes %s to %s, which podberth is tested with",
		oldestTested, newestTested))
}

// HandleWarningHeaderWithContext makes the flags a client's handler of warnings.
func (s *strictFlags) HandleWarningHeaderWithContext(_ context.Context, _ int, _, message string) {
	// podberth reads Endpoints on purpose, because some proxies still route by them. The user cannot avoid that
	// warning.
	if !s.warningsAsErrors || strings.HasPrefix(message, "v1 Endpoints is deprecated") {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.warnings.Has(message) {
		s.warnings.Insert(message)
		fmt.Fprintln(s.stderr, "Warning:", text.Clean(message))
	}
}

// verdict fails a command that succeeded with warnings. As in kubectl, a warning does not stop the command's work.
func (s *strictFlags) verdict() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.warnings) == 0 {
		return nil
	}
	return notReached(fmt.Errorf("the API server sent %s, and --warnings-as-errors is set",
		text.Count(len(s.warnings), "warning")))
}

func (s *strictFlags) checkServerVersion(config *rest.Config) error {
	if !s.matchServerVersion {
		return nil
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return fmt.Errorf("prepare the connection: %w", err)
	}
	info, err := client.ServerVersion()
	if err != nil {
		return fmt.Errorf("read the server's version for --match-server-version: %w", err)
	}
	got, err := version.ParseMajorMinor(info.GitVersion)
	if err != nil || got.LessThan(oldestTested) || got.GreaterThan(newestTested) {
		return fmt.Errorf("the server has Kubernetes %s, and podberth is tested with %s to %s: "+
			"leave out --match-server-version to run anyway", info.GitVersion, oldestTested, newestTested)
	}
	return nil
}
