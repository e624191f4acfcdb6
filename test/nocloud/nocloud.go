// Package nocloud keeps tests away from real clouds and from their metadata addresses. Importing it is enough for a
// test's own process, and Environment is for the programs that a test starts.
package nocloud

import (
	"os"
	"strings"
)

// Environment returns variables under which every cloud's library has dummy or no credentials, looks for no others,
// and sends each call to a loopback address.
func Environment(address string) []string {
	nowhere := "http://" + address
	return []string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy",
		"AWS_ENDPOINT_URL=" + nowhere,
		"TENCENTCLOUD_SECRET_ID=dummy", "TENCENTCLOUD_SECRET_KEY=dummy", "TENCENTCLOUD_ENDPOINT_URL=" + nowhere,
		// Google's library stops at a file that is named and unusable, and believes the host without a probe.
		"GOOGLE_APPLICATION_CREDENTIALS=" + os.DevNull, "GCE_METADATA_HOST=" + address,
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER=" + nowhere, "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE=" + nowhere,
		"AZURE_TOKEN_CREDENTIALS=EnvironmentCredential", "AZURE_TENANT_ID=",
		"AZURE_RESOURCE_MANAGER_ENDPOINT=" + nowhere,
		"IDENTITY_ENDPOINT=" + nowhere, "IDENTITY_HEADER=dummy",
	}
}

func init() {
	for _, variable := range Environment("127.0.0.1:1") {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
}
