package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

// KubernetesVariable names a directory with another version's kube-apiserver,
// kube-controller-manager, kube-scheduler and kubectl, to run instead of the
// ones that tools/go.mod pins.
const KubernetesVariable = "PODBERTH_LAB_KUBERNETES"

const kubernetesModule = "k8s.io/kubernetes"

// tool is a program that tools/go.mod pins.
type tool struct{ name, project, module, pkg string }

var tools = []tool{
	{"etcd", "etcd", "go.etcd.io/etcd/server/v3", ""},
	{"kube-apiserver", "kubernetes", kubernetesModule, "/cmd/kube-apiserver"},
	{"kube-controller-manager", "kubernetes", kubernetesModule, "/cmd/kube-controller-manager"},
	{"kube-scheduler", "kubernetes", kubernetesModule, "/cmd/kube-scheduler"},
	{"kubectl", "kubernetes", kubernetesModule, "/cmd/kubectl"},
}

type programs struct {
	paths   map[string]string
	version *version.Version
}

// Build fills the cache of the control plane's programs. Start does so too, but
// inside the time limit of go test.
func Build() error {
	_, err := findPrograms()
	return err
}

var findPrograms = sync.OnceValues(func() (programs, error) {
	found := programs{paths: map[string]string{}}
	for _, tool := range tools {
		if dir := os.Getenv(KubernetesVariable); dir != "" && tool.module == kubernetesModule {
			found.paths[tool.name] = filepath.Join(dir, tool.name)
			continue
		}
		path, err := tool.cached()
		if err != nil {
			return programs{}, fmt.Errorf("build %s: %w", tool.name, err)
		}
		found.paths[tool.name] = path
	}
	output, err := exec.Command(found.paths["kube-scheduler"], "--version").Output()
	if err != nil {
		return programs{}, fmt.Errorf("ask Kubernetes for its version: %w", err)
	}
	found.version, err = version.ParseGeneric(strings.TrimPrefix(strings.TrimSpace(string(output)), "Kubernetes "))
	return found, err
})

// cached returns the tool's path in the cache, building it first if need be.
func (t tool) cached() (string, error) {
	root, err := RepositoryRoot()
	if err != nil {
		return "", err
	}
	toolsDir := filepath.Join(root, "tools")
	pinned, err := pinnedVersion(filepath.Join(toolsDir, "go.mod"), t.module)
	if err != nil {
		return "", err
	}
	dir, err := cacheDir(t.project + "-" + pinned)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, t.name)
	if exists(path) {
		return path, nil
	}
	lock, err := lockFile("build", syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		fmt.Fprintf(os.Stderr, "lab: waiting for another process to build %s\n", t.name)
		lock, err = lockFile("build", 0)
	}
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(path) {
		return path, nil
	}
	return path, t.build(toolsDir, pinned, path)
}

func (t tool) build(toolsDir, pinned, path string) error {
	fmt.Fprintf(os.Stderr, "lab: building %s %s into %s (once; the whole lab takes about 12 minutes on two cores)\n", t.name, pinned, filepath.Dir(path))
	started := time.Now()
	ldflags := "-s -w"
	if t.module == kubernetesModule {
		parsed, err := version.ParseSemantic(pinned)
		if err != nil {
			return err
		}
		for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
			ldflags += fmt.Sprintf(" -X %[1]s.gitVersion=%s -X %[1]s.gitMajor=%[3]d -X %[1]s.gitMinor=%[4]d", pkg, pinned, parsed.Major(), parsed.Minor())
		}
	}
	// An interrupted build must leave nothing under the final name.
	partial := path + ".partial"
	cmd := exec.Command("go", "build", "-ldflags", ldflags, "-o", partial, t.module+t.pkg)
	cmd.Dir, cmd.Env = toolsDir, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w:\n%s", err, lastLines(string(output), 30))
	}
	fmt.Fprintf(os.Stderr, "lab: built %s in %s\n", t.name, time.Since(started).Round(time.Second))
	return os.Rename(partial, path)
}

func pinnedVersion(goMod, module string) (string, error) {
	content, err := os.ReadFile(goMod)
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile(`(?m)^\s*` + regexp.QuoteMeta(module) + ` (v\S+)`).FindSubmatch(content)
	if match == nil {
		return "", fmt.Errorf("%s does not require %s", goMod, module)
	}
	return string(match[1]), nil
}

// RepositoryRoot returns the checkout that holds the working directory.
func RepositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "tools", "go.mod")) {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is outside podberth's repository")
}

func cacheDir(name string) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, "podberth", "lab", name)
	return dir, os.MkdirAll(dir, 0o750)
}

// lockFile takes a lock that is shared by all of this user's processes and is
// held until the file is closed.
func lockFile(name string, flags int) (*os.File, error) {
	dir, err := cacheDir("locks")
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|flags); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
