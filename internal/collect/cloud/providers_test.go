package cloud

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cloud/tencent"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/fakecloud"
)

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAWSWithoutCredentials(t *testing.T) {
	w := newWorld(t, aws.Provider.Name)
	for _, name := range []string{"ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "WEB_IDENTITY_TOKEN_FILE", "CONTAINER_CREDENTIALS_FULL_URI", "CONTAINER_CREDENTIALS_RELATIVE_URI"} {
		t.Setenv("AWS_"+name, "")
	}
	w.expectOnlyGap(t, Options{}, "no credentials were found")

	// A loopback stand-in for the metadata service that a laptop cannot reach.
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer silent.Close()
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", silent.URL)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
	w.expectOnlyGap(t, Options{}, "no credentials were found")
	if w.Calls("") > 0 {
		t.Error("EC2 was called without credentials")
	}
}

func TestAWSProfileAndServiceEndpoint(t *testing.T) {
	w := newWorld(t, aws.Provider.Name)
	general := fakecloud.NewAWS(t, snapshot.Cloud{Account: "444455556666"})
	t.Setenv("AWS_ENDPOINT_URL", general.URL)
	t.Setenv("AWS_ENDPOINT_URL_EC2", w.URL)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", writeFile(t, filepath.Join(t.TempDir(), "keys"), "[prod]\naws_access_key_id=a\naws_secret_access_key=b\n"))
	w.cloud.Account = "444455556666" // The caller's, where the subnets are shared from another.
	w.expectAll(t, Options{Profile: "prod"})
}

func TestTencentCredentials(t *testing.T) {
	w := newWorld(t, tencent.Provider.Name)
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("TENCENTCLOUD_SECRET_ID", "")
	w.expectOnlyGap(t, Options{}, "no credentials were found")

	writeFile(t, filepath.Join(home, ".tccli", "prod.credential"), `{"secretId":"a","secretKey":"b"}`)
	w.expectAll(t, Options{Profile: "prod"})

	t.Setenv("TKE_WEB_IDENTITY_TOKEN_FILE", writeFile(t, filepath.Join(home, "token"), "dummy\n"))
	w.expectAll(t, Options{})
	if w.Calls("AssumeRoleWithWebIdentity") != 1 {
		t.Error("the service account's role was not assumed")
	}
}

func TestTencentFindsItsClusterAmongOthers(t *testing.T) {
	w := newWorld(t, tencent.Provider.Name)
	w.AddCluster("cls-neighbor", "vpc-1")
	w.expectAll(t, Options{})

	w.Fail("DescribeClusterInstances", fakecloud.Denied, 0)
	if got := Read(t.Context(), Options{}, w.cluster); got.Cloud.Cluster != nil || len(got.Gaps) != 1 ||
		got.Gaps[0].Remedy != "Name the cluster with --tke-cluster." {
		t.Errorf("guessed %+v, with gaps %v", got.Cloud.Cluster, got.Gaps)
	}
	w.expectAll(t, Options{Cluster: "cls-own00000"})
	w.cluster.Source.Context = "cls-own00000-100011112222-context-default"
	w.expectAll(t, Options{})
}

func TestTencentRereadsAListThatShifted(t *testing.T) {
	w := newWorld(t, tencent.Provider.Name)
	before := w.cloud
	before.Subnets = slices.Insert(slices.Clone(before.Subnets), 0, &snapshot.Subnet{ID: "subnet-doomed", VPC: "vpc-1"})
	w.Set(before)
	w.SetPageSize(3)
	w.OnCall(func(action string) {
		if action == "DescribeSubnets" && w.Calls(action) == 1 {
			w.Set(w.cloud)
		}
	})
	w.expectAll(t, Options{})
}

func TestDocumentedPoliciesAllowEveryCall(t *testing.T) {
	page, err := os.ReadFile("../../../docs/permissions.md")
	if err != nil {
		t.Fatal(err)
	}
	onBothClouds(t, func(t *testing.T, w world) {
		services := map[snapshot.Provider]string{aws.Provider.Name: "ec2",
			tencent.Provider.Name: "vpc|tke"}[w.cloud.Provider]
		w.AddCluster("cls-neighbor", "vpc-1")
		w.OnCall(func(action string) {
			if !regexp.MustCompile(`"(` + services + `):` + action + `"`).Match(page) {
				w.Fail(action, fakecloud.Denied, 1)
			}
		})
		w.expectAll(t, Options{})
	})
}

func TestAWSRepliesInRareShapes(t *testing.T) {
	w := newWorld(t, aws.Name)
	w.cloud.Subnets = append(w.cloud.Subnets, &snapshot.Subnet{ID: "subnet-ipv6", VPC: "vpc-1", Zone: "eu-west-1a"})
	w.Set(w.cloud)
	w.UseRareShapes()
	w.expectAll(t, Options{})
}

// D8.
func TestTencentWithNativeNodesAndPartialRights(t *testing.T) {
	w := newWorld(t, tencent.Name)
	w.UseRareShapes()
	w.AddCluster("cls-neighbor", "vpc-1")
	w.expectAll(t, Options{})

	w.Fail("DescribeIPAMD", fakecloud.Broken, 0)
	if got := Read(t.Context(), Options{}, w.cluster); got.Cloud.Cluster == nil ||
		!slices.Equal(got.Cloud.Cluster.PodSubnets, w.cloud.Cluster.PodSubnets) {
		t.Errorf("the pod subnets that the list of clusters gave were lost: %+v", got.Cloud.Cluster)
	}

	w.Mend()
	w.Fail("DescribeClusters", fakecloud.Denied, 0)
	if got := Read(t.Context(), Options{}, w.cluster); len(got.Gaps) != 1 ||
		!strings.Contains(got.Gaps[0].Remedy, "tke:DescribeClusters") {
		t.Errorf("RBACForbidden was not taken as a denial: %+v", got.Gaps)
	}
}
