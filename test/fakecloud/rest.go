package fakecloud

import (
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/podberth/podberth/internal/cloud/gcp"
	"github.com/podberth/podberth/internal/snapshot"
)

// Replies are what a REST API holds: the JSON of each resource, or the rows of each list, by the end of its path.
type Replies map[string][]string

const dummyToken = "dummy-token"

// NewREST serves Google's APIs or Azure's Resource Manager, with their token service, until the test ends.
// Its actions are the keys of the replies. A list has one row to a page.
func NewREST(t testing.TB, provider snapshot.Provider, replies Replies) *Fake {
	t.Helper()
	f := New(t, snapshot.Cloud{Provider: provider})
	f.replies, f.credentials = replies, filepath.Join(t.TempDir(), "credentials.json")
	credentials := fmt.Sprintf(`{"type":"authorized_user","refresh_token":"dummy","token_uri":"%s/token"}`, f.URL)
	if err := os.WriteFile(f.credentials, []byte(credentials), 0o600); err != nil {
		t.Fatal(err)
	}
	return f
}

// SetNodeGroups makes a fake of AWS answer DescribeNodegroup. Call it before the first request.
func (f *Fake) SetNodeGroups(replies Replies) { f.replies = replies }

func (f *Fake) restEnv() []string {
	if f.provider == gcp.Name {
		return []string{
			"GOOGLE_APPLICATION_CREDENTIALS=" + f.credentials,
			"CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER=" + f.URL,
			"CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE=" + f.URL + "/compute/v1/",
		}
	}
	// With these the library asks an App Service for its token, and never the metadata address.
	return []string{
		"AZURE_TOKEN_CREDENTIALS=ManagedIdentityCredential", "IDENTITY_ENDPOINT=" + f.URL + "/token",
		"IDENTITY_HEADER=dummy",
		"AZURE_RESOURCE_MANAGER_ENDPOINT=" + f.URL,
	}
}

var restStatuses = map[Fault]int{
	Denied: http.StatusForbidden, Throttled: http.StatusTooManyRequests, Expired: http.StatusUnauthorized,
	Broken: http.StatusInternalServerError,
}

func (f *Fake) serveREST(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Path == "/token" {
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600,"expires_on":"%d"}`, dummyToken,
			time.Now().Add(time.Hour).Unix())
		return
	}
	action := "unknown"
	for key := range f.replies {
		if strings.HasSuffix(r.URL.Path, key) {
			action = key
		}
	}
	_, failure := f.admit(r, action, "")
	status, authorization := restStatuses[failure], r.Header.Get("Authorization")
	switch {
	case r.Method != http.MethodGet || action == "unknown":
		status = http.StatusNotFound
	case authorization != "Bearer "+dummyToken && !strings.Contains(authorization, "/eks/aws4_request"):
		status = http.StatusUnauthorized
	}
	if status != 0 {
		http.Error(w, `{"error":{"message":"The fake refuses."}}`, status)
		return
	}
	fmt.Fprint(w, f.restPage(r, f.replies[action]))
}

func (f *Fake) restPage(r *http.Request, rows []string) string {
	offset, _ := strconv.Atoi(r.URL.Query().Get("pageToken")) // The first page has none.
	shown, more := page(rows, offset, 1, 0)
	next, link := "", ""
	if more {
		next = strconv.Itoa(offset + 1)
		link = f.URL + r.URL.Path + "?api-version=1&pageToken=" + next
	}
	switch path.Base(r.URL.Path) {
	case "clusters":
		return `{"clusters":[` + strings.Join(rows, ",") + `]}`
	case "subnetworks":
		return fmt.Sprintf(`{"items":{"regions/any":{"subnetworks":[%s]}},"nextPageToken":%q}`,
			strings.Join(shown, ","), next)
	case "managedClusters", "virtualNetworks", "usages":
		return fmt.Sprintf(`{"value":[%s],"nextLink":%q}`, strings.Join(shown, ","), link)
	}
	return rows[0]
}
