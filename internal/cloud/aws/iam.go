package aws

import (
	"cmp"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var (
	untrusted     = phrase.Common("AssumeRoleWithWebIdentity", "WebIdentityErr", "InvalidIdentityToken")
	noCredentials = phrase.Common("NoCredentialProviders", "failed to refresh cached credentials")
)

func grant(denial cloud.Denial) []finding.Step {
	account := denial.Account
	find := finding.Read("Find the CNI's IAM role. If its service account names none, it uses the node's role",
		text.Command("kubectl -n %s get serviceaccount %s -o yaml",
			cmp.Or(account.Namespace, "kube-system"), cmp.Or(account.Name, string(AgentRole))))
	switch {
	case untrusted.In(denial.Message):
		return []finding.Step{find, finding.Read(
			"Check that the role's trust policy names the cluster's OIDC provider and this service account",
			"aws iam get-role --role-name ROLE --query Role.AssumeRolePolicyDocument; "+
				"aws iam list-open-id-connect-providers; "+
				"aws eks describe-cluster --name CLUSTER --query cluster.identity.oidc.issuer")}
	case noCredentials.In(denial.Message):
		find.Text = "See the CNI's service account. Then give the CNI an IAM role through that account, " +
			"Pod Identity or the node's instance profile"
		return []finding.Step{find}
	case account.Name == "" && !strings.Contains(denial.Action, "Ipv6"):
		return []finding.Step{find, AttachPolicy(denial.Node, "AmazonEKS_CNI_Policy")}
	}
	// No managed policy is meant for IPv6, or for another CNI.
	action := cmp.Or(denial.Action, "ec2:ACTION")
	policy := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"` + action + `","Resource":"*"}]}`
	return []finding.Step{find,
		finding.Cloud("Allow "+action+". The CNI's documentation lists the other actions that it needs",
			text.Command("aws iam put-role-policy --role-name ROLE --policy-name %s --policy-document %s",
				"cni-"+strings.ReplaceAll(action, ":", "-"), policy), finding.Nothing)}
}

// AttachPolicy returns the step that grants a managed policy, in a node's partition, to the role found before.
func AttachPolicy(node *snapshot.Node, policy string) finding.Step {
	partition := "aws"
	switch region := regionOfNode(node); {
	case strings.HasPrefix(region, "us-gov-"):
		partition = "aws-us-gov"
	case strings.HasPrefix(region, "cn-"):
		partition = "aws-cn"
	}
	return finding.Cloud("Grant the role "+policy,
		"aws iam attach-role-policy --role-name ROLE --policy-arn arn:"+partition+":iam::aws:policy/"+policy,
		finding.Nothing)
}
