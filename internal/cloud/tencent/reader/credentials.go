package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common"
)

var assumeRole = action{"sts", "2018-08-13", "AssumeRoleWithWebIdentity"}

// findCredential does not use the SDK's chain, which ends at a metadata service with no time limit.
func (c *client) findCredential(ctx context.Context, profileName string) (common.CredentialIface, error) {
	id, key := os.Getenv("TENCENTCLOUD_SECRET_ID"), os.Getenv("TENCENTCLOUD_SECRET_KEY")
	switch {
	case profileName != "":
		credential, err := common.NewTccliProfileProvider(profileName).GetCredential()
		if err != nil {
			return nil, fmt.Errorf("the tccli profile %q is absent or has no secretId and secretKey", profileName)
		}
		return credential, nil
	case id != "" && key != "":
		return common.NewTokenCredential(id, key, cmp.Or(os.Getenv("TENCENTCLOUD_TOKEN"), os.Getenv("TENCENTCLOUD_SESSION_TOKEN"))), nil
	case os.Getenv("TKE_WEB_IDENTITY_TOKEN_FILE") != "":
		return c.assumeServiceAccountRole(ctx)
	}
	for _, files := range []common.Provider{common.DefaultTccliProfileProvider(), common.DefaultProfileProvider()} {
		if credential, err := files.GetCredential(); err == nil {
			return credential, nil
		}
	}
	return nil, errors.New("no credentials were found")
}

// assumeServiceAccountRole uses the variables that TKE's identity webhook gives a pod.
// The SDK's provider for them takes no context and signs for an empty region.
func (c *client) assumeServiceAccountRole(ctx context.Context) (common.CredentialIface, error) {
	token, err := os.ReadFile(os.Getenv("TKE_WEB_IDENTITY_TOKEN_FILE"))
	if err != nil {
		return nil, fmt.Errorf("read the service account's token: %w", err)
	}
	body, err := c.call(ctx, assumeRole, struct {
		Provider                                   string `json:"ProviderId"`
		WebIdentityToken, RoleArn, RoleSessionName string
	}{os.Getenv("TKE_PROVIDER_ID"), strings.TrimSpace(string(token)), os.Getenv("TKE_ROLE_ARN"), "podberth"})
	if err != nil {
		return nil, err
	}
	var reply struct {
		Response struct {
			Credentials struct {
				ID    string `json:"TmpSecretId"`
				Key   string `json:"TmpSecretKey"`
				Token string
			}
		}
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return nil, fmt.Errorf("read the role's credentials: %w", err)
	}
	granted := reply.Response.Credentials
	return common.NewTokenCredential(granted.ID, granted.Key, granted.Token), nil
}
