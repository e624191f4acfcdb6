package nodelab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/podberth/podberth/test/lab"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// cpuShares is the weight of eight processes. By default all nodes together weigh as one, and starve on a busy machine.
	cpuShares = "8192"
)

// cgroupClaim is one lab's folder in each cgroup hierarchy. They are all that a killed
// lab leaves behind, so a file lists them, and the lab keeps that file locked while it runs.
type cgroupClaim struct {
	dirs   []string
	record *os.File
}

// claimCgroups makes the folders beneath this process's own cgroups, so that its limits still hold.
func claimCgroups() (*cgroupClaim, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	name := lab.UniqueName("podberth-nodelab")
	claim := &cgroupClaim{}
	for _, line := range strings.Split(string(own), "\n") {
		// The line with no controllers is cgroup v2, which the nodes do not mount.
		if fields := strings.SplitN(line, ":", 3); len(fields) == 3 && fields[1] != "" {
			claim.dirs = append(claim.dirs, filepath.Join(cgroupRoot, strings.TrimPrefix(fields[1], "name="), fields[2], name))
		}
	}
	records, err := lockRecords()
	if err != nil {
		return nil, err
	}
	defer records.Close()
	path := filepath.Join(records.Name(), name)
	if err := os.WriteFile(path, []byte(strings.Join(claim.dirs, "\n")), 0o600); err != nil {
		return nil, err
	}
	if claim.record, err = lock(path, 0); err != nil {
		return nil, err
	}
	if err := makeCgroups(claim.dirs); err != nil {
		return nil, err
	}
	for _, dir := range claim.dirs {
		if shares := filepath.Join(dir, "cpu.shares"); exists(shares) {
			return claim, os.WriteFile(shares, []byte(cpuShares), 0o644)
		}
	}
	return claim, nil
}

// lockRecords keeps one lab from seeing another's record before it is locked.
func lockRecords() (*os.File, error) {
	dir, err := cacheDir("cgroups")
	if err != nil {
		return nil, err
	}
	return lock(dir, 0)
}

func (c *cgroupClaim) release() error {
	defer c.record.Close()
	if err := removeCgroups(c.dirs); err != nil {
		return err
	}
	return ignoreNotExist(os.Remove(c.record.Name()))
}

// removeLeftoverCgroups removes the folders of labs that were killed.
func removeLeftoverCgroups() error {
	records, err := lockRecords()
	if err != nil {
		return err
	}
	defer records.Close()
	names, err := records.Readdirnames(0)
	if err != nil {
		return err
	}
	for _, name := range names {
		// A lock that is held belongs to a running lab, and a busy cgroup to one that is still dying.
		err := releaseAbandoned(filepath.Join(records.Name(), name))
		if ignoreNotExist(err) != nil && !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, syscall.EBUSY) {
			return err
		}
	}
	return nil
}

func releaseAbandoned(path string) error {
	dirs, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	record, err := lock(path, syscall.LOCK_NB)
	if err != nil {
		return err
	}
	return (&cgroupClaim{dirs: strings.Split(string(dirs), "\n"), record: record}).release()
}

func makeCgroups(dirs []string) error {
	for _, dir := range dirs {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		// A new cpuset admits no process until it has CPUs and memory.
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(filepath.Dir(dir), name))
			if err == nil {
				err = os.WriteFile(filepath.Join(dir, name), value, 0o644)
			}
			if ignoreNotExist(err) != nil {
				return err
			}
		}
	}
	return nil
}

// removeCgroups removes folders with all beneath them. It fails while one holds a process.
func removeCgroups(dirs []string) error {
	var all []string
	for _, dir := range dirs {
		err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				all = append(all, path)
			}
			return ignoreNotExist(err)
		})
		if err != nil {
			return err
		}
	}
	for _, dir := range slices.Backward(all) {
		if err := syscall.Rmdir(dir); ignoreNotExist(err) != nil {
			return &fs.PathError{Op: "remove", Path: dir, Err: err}
		}
	}
	return nil
}

func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
