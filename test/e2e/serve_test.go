package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/podberth/podberth/internal/text"
	"github.com/podberth/podberth/test/lab"
)

var serve = flag.Bool("serve", false, "keep the incident's lab running, for make lab")

// TestServeLab is make lab. It lives here to share the tests' incident.
func TestServeLab(t *testing.T) {
	if !*serve {
		t.Skip("run by make lab")
	}
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	in := startIncident(t)
	root, err := lab.RepositoryRoot()
	if err != nil {
		t.Fatal(err)
	}
	bin := filepath.Join(root, "bin")
	var script strings.Builder
	for _, variable := range append(in.ec2.Env(), "KUBECONFIG="+in.Kubeconfig) {
		fmt.Fprintln(&script, text.Command("export %s", variable))
	}
	fmt.Fprintln(&script, text.Command(`export PATH=%s:%s:"$PATH"`, bin, filepath.Dir(in.KubectlPath())))
	path := filepath.Join(bin, "lab.env")
	if err := os.WriteFile(path, []byte(script.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Remove(path) })

	fmt.Printf(`Kubernetes %s and a fake EC2 are running on loopback, with an incident loaded.
In another terminal:

  . %s
  podberth diagnose
  podberth map %s
  podberth fix
  podberth drain --surge --ignore-daemonsets worker-1

Ctrl-C stops the lab and removes its data.
`, in.Version(), text.Quote(path), fragmentedSubnet)
	<-ctx.Done()
}
