package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/test/lab"
)

func TestUnpackedReleaseRunsUnderBothNames(t *testing.T) {
	kubectl := lab.KubectlPath(t)
	r := release{root: "../../..", out: t.TempDir(), version: "v1.2.3", baseURL: "https://example.com/releases"}
	if err := r.build([]string{runtime.GOOS + "/" + runtime.GOARCH}); err != nil {
		t.Fatal(err)
	}
	read := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(r.out, name))
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	var manifest struct {
		Spec struct {
			Platforms []struct{ URI, SHA256, Bin string }
		}
	}
	if err := yaml.Unmarshal(read("podberth.yaml"), &manifest); err != nil || len(manifest.Spec.Platforms) != 1 {
		t.Fatalf("the krew manifest has %+v: %v", manifest, err)
	}
	platform := manifest.Spec.Platforms[0]
	archive := strings.TrimPrefix(platform.URI, "https://example.com/releases/v1.2.3/")
	if sum := fmt.Sprintf("%x", sha256.Sum256(read(archive))); sum != platform.SHA256 || string(read("checksums.txt")) != sum+"  "+archive+"\n" {
		t.Errorf("the archive's checksum is %s; the manifest has %s, and checksums.txt %s", sum, platform.SHA256, read("checksums.txt"))
	}

	dir := t.TempDir()
	lab.Command{Path: "tar", Args: []string{"-xzf", filepath.Join(r.out, archive), "-C", dir}}.Expect(t, 0)
	binary := filepath.Join(dir, platform.Bin)
	checkSize(t, binary)
	if err := os.Symlink(binary, filepath.Join(dir, "kubectl-podberth")); err != nil {
		t.Fatal(err)
	}
	path := "PATH=" + dir + ":" + filepath.Dir(kubectl)
	for _, c := range []struct {
		program    string
		args, want string
	}{
		{binary, "version", "podberth v1.2.3 "},
		{binary, "diagnose --demo", "subnet-fragmented"},
		{kubectl, "podberth diagnose --demo", "subnet-fragmented"},
		{kubectl, "podberth --help", "kubectl podberth [command]"},
		{kubectl, "__complete podberth diag", "diagnose"},
	} {
		if result := (lab.Command{Path: c.program, Args: strings.Fields(c.args), Env: []string{path}}).Expect(t, 0); !strings.Contains(result.Stdout, c.want) {
			t.Errorf("%s %s: want %q in %s", c.program, c.args, c.want, result)
		}
	}
}

func TestZipHoldsItsMembers(t *testing.T) {
	packed, err := packZip([]member{{"podberth.exe", 0o755, []byte("MZ")}})
	if err != nil {
		t.Fatal(err)
	}
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		t.Fatal(err)
	}
	if content, err := fs.ReadFile(archive, "podberth.exe"); err != nil || string(content) != "MZ" {
		t.Errorf("got %q, %v", content, err)
	}
}

func TestVersionMustSuitKrew(t *testing.T) {
	for _, version := range []string{"1.2.3", "latest", "v1"} {
		if err := (release{out: t.TempDir(), version: version}).build(nil); err == nil {
			t.Errorf("version %q was accepted", version)
		}
	}
}
