// Command dist builds the release archives, their checksums and the krew manifest, or the container image.
// Run it from the repository's root, through make dist or make image.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

const allTargets = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64"

// kubectlCompletion is what kubectl runs to complete a plugin's arguments.
const kubectlCompletion = "#!/bin/sh\nexec kubectl podberth __complete \"$@\"\n"

type release struct{ root, out, version, baseURL string }

// artifact is one platform's archive.
type artifact struct{ OS, Arch, File, Binary, SHA256 string }

func main() {
	log.SetFlags(0)
	r := release{root: "."}
	flag.StringVar(&r.out, "out", "dist", "directory to write to")
	flag.StringVar(&r.version, "version", "", "version, such as v1.2.3 (default: from git)")
	flag.StringVar(&r.baseURL, "url", "https://github.com/podberth/podberth/releases/download", "where VERSION/ARCHIVE will be served")
	targets := flag.String("targets", allTargets, "OS/ARCH pairs, separated by commas")
	image := flag.Bool("image", false, "build the container image in place of the archives")
	flag.Parse()
	if r.version == "" {
		r.version = versionFromGit()
	}
	build := r.build
	if *image {
		build = r.buildImage
	}
	if err := build(strings.Split(*targets, ",")); err != nil {
		log.Fatal("dist: ", err)
	}
}

// versionFromGit returns the nearest tag, or a version that sorts before any release.
func versionFromGit() string {
	described, err := exec.Command("git", "describe", "--tags", "--match=v[0-9]*", "--always", "--dirty").Output()
	name := strings.TrimSpace(string(described))
	switch {
	case err != nil:
		return "v0.0.0-dev"
	case strings.HasPrefix(name, "v"):
		return name
	default:
		return "v0.0.0-g" + name
	}
}

func (r release) build(targets []string) error {
	if _, err := version.ParseSemantic(r.version); err != nil || !strings.HasPrefix(r.version, "v") {
		return fmt.Errorf("version %q is not of the form v1.2.3, which krew needs", r.version)
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	var artifacts []artifact
	var checksums strings.Builder
	for _, target := range targets {
		built, err := r.buildTarget(target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		artifacts = append(artifacts, built)
		fmt.Fprintf(&checksums, "%s  %s\n", built.SHA256, built.File)
	}
	if err := os.WriteFile(filepath.Join(r.out, "checksums.txt"), []byte(checksums.String()), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.out, "podberth.yaml"), []byte(r.krewManifest(artifacts)), 0o644)
}

func (r release) buildTarget(target string) (artifact, error) {
	built := artifact{Binary: "podberth"}
	built.OS, built.Arch, _ = strings.Cut(target, "/")
	pack, extension := packTarGz, "tar.gz"
	if built.OS == "windows" {
		pack, extension, built.Binary = packZip, "zip", "podberth.exe"
	}
	built.File = fmt.Sprintf("podberth_%s_%s_%s.%s", r.version, built.OS, built.Arch, extension)
	log.Println("building", filepath.Join(r.out, built.File))

	binary, err := r.compile(built)
	if err != nil {
		return built, err
	}
	license, err := os.ReadFile(filepath.Join(r.root, "LICENSE"))
	if err != nil {
		return built, err
	}
	members := []member{{built.Binary, 0o755, binary}, {"LICENSE", 0o644, license}}
	if built.OS != "windows" {
		members = append(members, member{"kubectl_complete-podberth", 0o755, []byte(kubectlCompletion)})
	}
	archive, err := pack(members)
	if err != nil {
		return built, err
	}
	built.SHA256 = fmt.Sprintf("%x", sha256.Sum256(archive))
	return built, os.WriteFile(filepath.Join(r.out, built.File), archive, 0o644)
}

func (r release) compile(target artifact, env ...string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "podberth-dist-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, target.Binary)
	cmd := exec.Command("go", "build", "-o", path, "-ldflags", "-s -w -X github.com/podberth/podberth/internal/cli.release="+r.version, "./cmd/podberth")
	cmd.Dir, cmd.Stderr = r.root, os.Stderr
	cmd.Env = slices.Concat(os.Environ(), env, []string{"GOOS=" + target.OS, "GOARCH=" + target.Arch})
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("go build: %w", err)
	}
	return os.ReadFile(path)
}

func (r release) krewManifest(artifacts []artifact) string {
	var manifest strings.Builder
	fmt.Fprintf(&manifest, `apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: podberth
spec:
  version: %s
  homepage: https://github.com/podberth/podberth
  shortDescription: Diagnose pod networking and drain nodes safely
  description: |
    Finds why pods get no IP address or network and why traffic reaches dead
    pods, shows true address headroom, and empties nodes safely.
  platforms:
`, r.version)
	for _, a := range artifacts {
		fmt.Fprintf(&manifest, `  - selector:
      matchLabels:
        os: %s
        arch: %s
    uri: %s/%s/%s
    sha256: %q
    bin: %s
`, a.OS, a.Arch, strings.TrimSuffix(r.baseURL, "/"), r.version, a.File, a.SHA256, a.Binary)
	}
	return manifest.String()
}
