package archive

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/podberth/podberth/internal/snapshot"
)

// CheckPath refuses a path at which Save would fail, or would replace anything but an archive.
func CheckPath(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("cannot save %s: the folder %s does not exist", path, filepath.Dir(path))
		}
	case err != nil:
		return saveError(path, err)
	case info.IsDir():
		return fmt.Errorf("%s is a folder: name a file, such as %s", path, filepath.Join(path, "incident.json.gz"))
	case info.Mode().IsRegular() && info.Size() > 0 && !isArchive(path):
		return fmt.Errorf("%s exists and is not a podberth archive, so it was not overwritten: "+
			"name another file (to read evidence from it, pass it with -f)", path)
	}
	return nil
}

func isArchive(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return false
	}
	head, _ := io.ReadAll(io.LimitReader(unpacked, 100)) // A damaged archive may be replaced.
	return Begins(head)
}

// Save writes a sealed snapshot to a file that only its owner can read. The file is either whole or as it was before.
func Save(path string, snap *snapshot.Snapshot) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return saveError(path, writeThrough(path, snap))
	}
	target := path
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		target = resolved
	}
	temporary, err := os.CreateTemp(filepath.Dir(target), ".podberth-*")
	if err != nil {
		return saveError(path, err)
	}
	defer os.Remove(temporary.Name()) //nolint:errcheck // It is gone once it is renamed.
	if err := errors.Join(Encode(temporary, snap), temporary.Sync(), temporary.Close()); err != nil {
		return saveError(path, err)
	}
	return saveError(path, os.Rename(temporary.Name(), target))
}

// writeThrough writes to a pipe or a device, which a rename would replace.
func writeThrough(path string, snap *snapshot.Snapshot) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(Encode(file, snap), file.Close())
}

func saveError(path string, err error) error {
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		err = failed.Err // Its path may be the temporary one.
	}
	return fmt.Errorf("save %s: %w", path, err)
}
