// Package process tells whether another podberth on this machine has ended, so that its successor need not wait for it.
package process

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/util/rand"
)

// NewIdentity returns a name that is unique to this process, and that HasEnded can read.
func NewIdentity() string {
	host, _ := os.Hostname() // The random part alone is unique.
	return fmt.Sprintf("%s_%s_%d", host, rand.String(8), os.Getpid())
}

// HasEnded reports an identity of this machine whose process is gone.
func HasEnded(identity string) bool {
	host, _ := os.Hostname() // Without a name, nothing is known to have ended.
	parts := strings.Split(identity, "_")
	if host == "" || len(parts) != 3 || parts[0] != host {
		return false
	}
	pid, err := strconv.Atoi(parts[2])
	return err == nil && IsGone(pid)
}

// IsGone reports that no process of this machine has an ID.
func IsGone(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return true
	}
	defer process.Release() //nolint:errcheck // It only frees a handle.
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
