package main

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// buildImage writes one image for all Linux targets into the directory image, in the OCI layout.
func (r release) buildImage(targets []string) error {
	var index v1.ImageIndex = empty.Index
	linux := slices.DeleteFunc(slices.Clone(targets), func(t string) bool { return !strings.HasPrefix(t, "linux/") })
	if len(linux) == 0 {
		return errors.New("an image needs a Linux target, such as -targets linux/amd64")
	}
	for _, target := range linux {
		log.Println("building the image for", target)
		platform := v1.Platform{OS: "linux", Architecture: strings.TrimPrefix(target, "linux/")}
		image, err := r.imageFor(platform)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		index = mutate.AppendManifests(index,
			mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	dir := filepath.Join(r.out, "image")
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	written, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	// A tag may not hold the plus sign that a version may.
	tag := strings.ReplaceAll(strings.TrimPrefix(r.version, "v"), "+", "_")
	return written.AppendIndex(index,
		layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": tag}))
}

func (r release) imageFor(platform v1.Platform) (v1.Image, error) {
	binary, err := r.compile(artifact{OS: platform.OS, Arch: platform.Architecture, Binary: "podberth"},
		"CGO_ENABLED=0")
	if err != nil {
		return nil, err
	}
	license, err := os.ReadFile(filepath.Join(r.root, "LICENSE"))
	if err != nil {
		return nil, err
	}
	packed, err := packTarGz([]member{
		{"podberth", 0o755, binary}, {"LICENSE", 0o644, license}, {"ca-certificates.crt", 0o644, publicRoots()},
	})
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(packed)), nil
	}, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(
		mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON),
		&v1.ConfigFile{
			OS: platform.OS, Architecture: platform.Architecture, Created: v1.Time{Time: packedAt},
			RootFS: v1.RootFS{Type: "layers"},
			Config: v1.Config{
				User: "65532:65532", Entrypoint: []string{"/podberth"}, Cmd: []string{"controller"},
				Env:    []string{"SSL_CERT_FILE=/ca-certificates.crt"},
				Labels: map[string]string{"org.opencontainers.image.version": r.version},
			},
		})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// publicRoots returns the authorities that the cloud APIs need. They come from a module, so that the image does not
// depend on the machine that builds it. A file cannot express a root's constraints, so such roots are left out.
func publicRoots() (roots []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
