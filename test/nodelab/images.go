package nodelab

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/podberth/podberth/test/lab"
)

// BusyBoxImage holds Debian's BusyBox as it is, under the name that podberth verify uses by default.
const BusyBoxImage = "busybox:1.37"

// WorkloadImage holds BusyBox and the program in workload/. It is also containerd's
// sandbox image.
const WorkloadImage = "podberth.test/workload:1"

func imagesPath() string { return filepath.Join(os.TempDir(), "images.tar") }

// writeImages writes both images in the format of docker save.
func writeImages(path string) error {
	source, err := sourcePath("workload")
	if err != nil {
		return err
	}
	built := filepath.Join(os.TempDir(), "workload")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(built, "bin", "workload"), source)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the workload: %w:\n%s", err, output)
	}
	busybox, err := archive(os.DirFS(filepath.Join(os.Getenv(programsVariable), "busybox")))
	if err != nil {
		return err
	}
	workload, err := archive(os.DirFS(built))
	if err != nil {
		return err
	}

	files := fstest.MapFS{"busybox.tar": {Data: busybox}, "workload.tar": {Data: workload}}
	type object = map[string]any
	var manifest []object
	for i, image := range []struct {
		tag                     string
		layers, entrypoint, cmd []string
	}{
		{BusyBoxImage, []string{"busybox.tar"}, nil, []string{"sh"}},
		{WorkloadImage, []string{"busybox.tar", "workload.tar"}, []string{"workload"}, []string{"pause"}},
	} {
		var digests []string
		for _, layer := range image.layers {
			digests = append(digests, fmt.Sprintf("sha256:%x", sha256.Sum256(files[layer].Data)))
		}
		config, err := json.Marshal(object{
			"os": "linux", "architecture": runtime.GOARCH,
			"config": object{"Env": []string{"PATH=/bin"}, "Entrypoint": image.entrypoint, "Cmd": image.cmd},
			"rootfs": object{"type": "layers", "diff_ids": digests},
		})
		if err != nil {
			return err
		}
		name := fmt.Sprintf("config-%d.json", i)
		files[name] = &fstest.MapFile{Data: config}
		manifest = append(manifest, object{"Config": name, "RepoTags": []string{image.tag}, "Layers": image.layers})
	}
	encoded, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	files["manifest.json"] = &fstest.MapFile{Data: encoded}
	images, err := archive(files)
	if err != nil {
		return err
	}
	return os.WriteFile(path, images, 0o600)
}

func archive(files fs.FS) ([]byte, error) {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	err := errors.Join(writer.AddFS(files), writer.Close())
	return buffer.Bytes(), err
}

// PodberthImage is the name under which LoadPodberth imports the image.
const PodberthImage = "podberth.test/podberth"

// LoadPodberth builds the real image for this machine, as make image does, and gives it to the three nodes.
// It returns the tag.
func (c *Cluster) LoadPodberth(t testing.TB) string {
	t.Helper()
	root, err := lab.RepositoryRoot()
	must(t, err)
	out := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "run", "./internal/gen/dist", "-image", "-out", out,
		"-version", "v0.0.1", "-targets", "linux/"+runtime.GOARCH)
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the image: %v:\n%s", err, output)
	}
	image, err := archive(os.DirFS(filepath.Join(out, "image")))
	must(t, err)
	for _, node := range c.Nodes {
		load := node.Shell("ctr --namespace k8s.io images import --base-name " + PodberthImage + " -")
		load.Stdin = string(image)
		load.Expect(t, 0)
	}
	return "0.0.1"
}
