package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Tool prepares a run of an installed program, such as helm or promtool, or skips the test where it is absent.
func Tool(t testing.TB, name string, args ...string) Command {
	t.Helper()
	path, err := exec.LookPath(name)
	if cache, cacheErr := os.UserCacheDir(); err != nil && cacheErr == nil {
		path, err = exec.LookPath(filepath.Join(cache, "podberth-ci", "bin", name))
	}
	if err != nil {
		t.Skipf("%s is not installed; .ci/run installs it", name)
	}
	return Command{Path: path, Args: args}
}
