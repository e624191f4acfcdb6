package nodelab

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/podberth/podberth/test/lab"
)

// sourcePath returns the path of one of this package's files.
func sourcePath(name string) (string, error) {
	root, err := lab.RepositoryRoot()
	return filepath.Join(root, "test", "nodelab", name), err
}

func cacheDir(name string) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, "podberth", "nodelab", name)
	return dir, os.MkdirAll(dir, 0o750)
}

// lock opens a file or directory, and holds an exclusive lock on it until it is closed.
func lock(path string, flags int) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|flags); err != nil {
		_ = file.Close() // It was only read.
		return nil, err
	}
	return file, nil
}

// downloadPrograms runs download.sh once for each version of it, and returns the directory that it filled.
func downloadPrograms() (string, error) {
	script, err := sourcePath("download.sh")
	if err != nil {
		return "", err
	}
	content, err := os.ReadFile(script)
	if err != nil {
		return "", err
	}
	cache, err := cacheDir("")
	if err != nil {
		return "", err
	}
	held, err := lock(cache, 0)
	if err != nil {
		return "", err
	}
	defer held.Close()
	dir := filepath.Join(cache, fmt.Sprintf("programs-%.6x", sha256.Sum256(content)))
	complete := filepath.Join(dir, "complete")
	if exists(complete) {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.Mkdir(dir, 0o750); err != nil {
		return "", err
	}
	fmt.Fprintln(os.Stderr, "node lab: downloading its programs into", dir)
	cmd := exec.Command(script)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s, which needs Debian 12 and micromamba: %w:\n%s", script, err, output)
	}
	return dir, os.WriteFile(complete, nil, 0o600)
}
