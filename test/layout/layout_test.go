// Package layout_test holds the code to the rules in docs/architecture.md.
package layout_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const internal = "github.com/podberth/podberth/internal/"

var (
	pure = regexp.MustCompile(`^(analysis|report|cni|snapshot|finding|drainers|act/maintenance/(state|plan)|` +
		`act/eviction/protocol)(/|$)`)
	client = regexp.MustCompile(`^(k8s\.io/(client-go/(rest|kubernetes|dynamic|discovery)|cli-runtime)|` +
		`sigs\.k8s\.io/controller-runtime|github\.com/(aws|tencentcloud|Azure)/|golang\.org/x/oauth2/google)`)
	// vendorFolder matches the folder of a CNI, a cloud or an autoscaler, and the two lists of them.
	vendorFolder = regexp.MustCompile(`^(cni|cloud)/[a-z0-9]+$`)
	vendorName   = regexp.MustCompile(`(?i)\b(aws|amazon(aws)?|ec2|eks|ipamd|tencent|tke|qcloud|tccli|azure|aks|` +
		`gcp|gke|gce|gcloud|alibaba|aliyun|terway|calico|cilium|flannel|kubenet|ovn|multus|karpenter)\b`)
	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)
)

type goPackage struct {
	ImportPath, Dir                                   string
	GoFiles, TestGoFiles, XTestGoFiles, Imports, Deps []string
}

// packages returns the packages under internal/, by their path below it.
func packages(t *testing.T) map[string]goPackage {
	t.Helper()
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-json", internal+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]goPackage{}
	for decoder := json.NewDecoder(strings.NewReader(string(listed))); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		found[strings.TrimPrefix(p.ImportPath, internal)] = p
	}
	if !slices.ContainsFunc(found["cli"].Deps, client.MatchString) {
		t.Fatal("not even package cli seems to import a client, so these tests would prove nothing")
	}
	return found
}

func isVendor(path string) bool {
	return vendorFolder.MatchString(path) && filepath.Base(path) != "all"
}

func TestPurePackagesImportNoClient(t *testing.T) {
	for path, p := range packages(t) {
		if i := slices.IndexFunc(p.Deps, client.MatchString); i >= 0 && (pure.MatchString(path) || isVendor(path)) {
			t.Errorf("%s depends on %s", path, p.Deps[i])
		}
	}
}

func TestOnlyVendorsAndTheirListsImportAVendor(t *testing.T) {
	for path, p := range packages(t) {
		for _, imported := range p.Imports {
			mayImport := strings.HasPrefix(path, "cni/") || strings.HasPrefix(path, "cloud/")
			if isVendor(strings.TrimPrefix(imported, internal)) && !mayImport {
				t.Errorf("%s imports %s", path, imported)
			}
		}
	}
}

func TestAnalysesNameNoVendor(t *testing.T) {
	for path, p := range packages(t) {
		if !strings.HasPrefix(path, "analysis/") {
			continue
		}
		for _, file := range p.GoFiles {
			source, err := os.ReadFile(filepath.Join(p.Dir, file))
			if err != nil {
				t.Fatal(err)
			}
			for i, line := range strings.Split(string(source), "\n") {
				if name := vendorName.FindString(wordStart.ReplaceAllString(line, "$1$3 $2$4")); name != "" {
					t.Errorf("%s/%s:%d names %s", path, file, i+1, name)
				}
			}
		}
	}
}

func TestEveryVendorHasTests(t *testing.T) {
	for path, p := range packages(t) {
		if isVendor(path) && len(p.TestGoFiles)+len(p.XTestGoFiles) == 0 {
			t.Errorf("%s has no tests", path)
		}
	}
}

func TestEveryTestThatCouldReadACloudIsKeptFromIt(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-test", "-f", "{{.ImportPath}} {{.Deps}}",
		"github.com/podberth/podberth/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	readers := 0
	for line := range strings.Lines(string(listed)) {
		if name, _, _ := strings.Cut(line, " "); strings.HasSuffix(name, ".test") &&
			strings.Contains(line, "/azidentity") {
			if readers++; !strings.Contains(line, "/test/nocloud") {
				t.Errorf("%s links a cloud's credentials, and must import test/nocloud", name)
			}
		}
	}
	if readers == 0 {
		t.Error("no test seems to link a cloud's credentials, so this proves nothing")
	}
}
