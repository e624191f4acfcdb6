package diagnose

import (
	"regexp"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// What clouds answer, in lower case.
var (
	denied = []string{
		"missingiampermissions", "unauthorizedoperation", "accessdenied", "authfailure", "nocredentialproviders", "webidentityerr",
		"invalididentitytoken", "expiredtoken", "not authorized to perform", "failed to refresh cached credentials", "authorizationfailed", "forbidden.ram",
	}
	throttled = []string{"requestlimitexceeded", "throttlingexception", "throttling:", "rate exceeded"}
	overQuota = []string{"networkinterfacelimitexceeded", "enilimit", "quotaexceeded", "limitexceeded.", "networkaddressusage"}

	vSwitchID    = regexp.MustCompile(`vsw-\w+`)
	deniedAction = regexp.MustCompile(`\b(ec2|vpc|cvm|sts):[A-Z]\w+`)
)

// checkCloudCalls finds a CNI whose cloud calls fail.
func checkCloudCalls(c *nodeCase) {
	if !c.IsHarmed() {
		return
	}
	find := func(phrases []string) (cni.Message, bool) {
		// The route controller's calls are not the CNI's, nor are a volume driver's.
		i := slices.IndexFunc(c.Messages, func(m cni.Message) bool {
			return m.Reason != "FailedToCreateRoute" && m.Reason != "FailedMount" && m.Says(phrases...)
		})
		if i < 0 {
			return cni.Message{}, false
		}
		return c.Messages[i], true
	}
	fail := func(variant, summary string, message cni.Message, phrases []string, steps ...finding.Step) {
		f := c.Fail(cni.CloudAPI, finding.CloudAPIError, variant, c.Subject(), "%s", summary)
		f.Evidence = append(f.Evidence, message.Evidence(phrases...))
		f.Steps = steps
		if c.Agent.IsDown() {
			f.Steps = append(f.Steps, c.RestartAgent("Then restart the agent, to skip its back-off")...)
		}
		c.AgentExplained = true
	}
	if message, found := find(denied); found {
		summary := "The cloud denies the CNI's calls, so the node gets no addresses."
		if action := deniedAction.FindString(message.Text); action != "" {
			summary = "The CNI's role may not call " + action + ", so the node gets no addresses."
		}
		fail("denied", summary, message, denied, grantSteps(c, message)...)
	} else if message, found := find(overQuota); found && (message.Reason != "FailedScheduling" || !c.IsExplained()) {
		fail("quota", "The account's quota of interfaces or addresses is used up.", message, overQuota, quotaStep(c))
	} else if message, found := find(throttled); found && !c.IsExplained() && c.Persistent {
		// Retrying against a full subnet gets throttled too, so this stands only alone.
		fail("throttled", "The cloud throttles the CNI's calls, so addresses come too slowly.", message, throttled, throttleStep(c))
	}
}

// cloudOf returns the node's cloud or, for a node that was not read, the one that its messages point to.
func cloudOf(c *nodeCase) snapshot.Provider {
	if c.Node.Provider() == "" && c.Heard("ec2", "aws") {
		return snapshot.AWS
	}
	return c.Node.Provider()
}

// readCloudErrors is the step for a cloud whose commands we do not know.
func readCloudErrors(c *nodeCase, what string) finding.Step {
	if c.Agent.Pod != nil {
		return cni.PodLog(what, c.Agent.Pod)
	}
	return finding.Read(what, "kubectl get events -A --field-selector type=Warning")
}

func grantSteps(c *nodeCase, message cni.Message) []finding.Step {
	attach := func(policy string) finding.Step {
		return finding.Cloud("Grant it "+policy, "aws iam attach-role-policy --role-name ROLE --policy-arn arn:aws:iam::aws:policy/"+policy, finding.Nothing)
	}
	switch cloud := cloudOf(c); {
	case cloud == snapshot.Tencent:
		return []finding.Step{finding.Read("Check that ipamd's role still has QcloudAccessForIPAMDofTKERole",
			"tccli cam ListAttachedRolePolicies --RoleName IPAMDofTKE_QCSRole --Page 1 --Rp 50")}
	case cloud != snapshot.AWS:
		return []finding.Step{readCloudErrors(c, "See which call is denied, and grant it to the CNI's identity")}
	case message.Says("branchallocationfailed", "resourceallocationfailed", "trunkfailed"):
		return []finding.Step{
			finding.Read("Find the cluster's role, which makes these calls", "aws eks describe-cluster --name CLUSTER --query cluster.roleArn"),
			attach("AmazonEKSVPCResourceController"),
		}
	}
	account := "aws-node"
	if c.Agent.Role == snapshot.Cilium {
		account = "cilium-operator"
	}
	return []finding.Step{
		finding.Read("Find the CNI's role: its service account's, or else the node's", "kubectl -n kube-system get serviceaccount "+account+" -o yaml"),
		attach("AmazonEKS_CNI_Policy"),
	}
}

func quotaStep(c *nodeCase) finding.Step {
	const what = "See the quota, then raise it or delete unused interfaces"
	switch cloudOf(c) {
	case snapshot.AWS:
		return finding.Read(what, "aws service-quotas get-service-quota --service-code vpc --quota-code L-DF5E4CA3")
	case snapshot.Tencent:
		return finding.Read(what, text.Command("tccli vpc DescribeNetworkInterfaceLimit --InstanceId %s", c.Node.InstanceID()))
	default:
		return readCloudErrors(c, what)
	}
}

func throttleStep(c *nodeCase) finding.Step {
	switch agent := c.Agent.Pod; {
	case agent != nil && agent.Component.Settings["WARM_IP_TARGET"] != "":
		return finding.Cluster("Make fewer calls: without address targets, a node takes a whole interface at a time",
			"kubectl -n kube-system set env daemonset/aws-node -c aws-node WARM_IP_TARGET- MINIMUM_IP_TARGET-", "restarts aws-node; nodes then hold more addresses")
	case cloudOf(c) == snapshot.AWS:
		return finding.Read("Find what else uses up the account's rate limit, and slow it",
			"aws cloudtrail lookup-events --lookup-attributes AttributeKey=EventSource,AttributeValue=ec2.amazonaws.com --max-items 200")
	case cloudOf(c) == snapshot.Tencent:
		return finding.Read("See which calls are throttled, and ask for a higher limit", "kubectl -n kube-system logs deployment/tke-eni-ipamd --tail=200")
	}
	return readCloudErrors(c, "See which calls are throttled, and ask for a higher limit")
}

// knownError is a message that names its cause under an allocator that we do not count for.
type knownError struct {
	phrases []string
	topic   cni.Topic
	summary string
}

var knownErrors = []knownError{
	{[]string{"invalidvswitchid.ipnotenough", "no available vswitch"}, cni.SubnetAddresses, "The cloud says that the node's vSwitch has no free address."},
	{[]string{"eniperinstancelimitexceeded"}, cni.NodeLimit, "The cloud says that the node can attach no more interfaces."},
	{
		[]string{"no ip addresses available in range", "could not allocate ip in range", "noavailableaddress"},
		cni.PoolSpace, "The CNI says that its range is full: of pods, or of leases for pods that are gone.",
	},
}

func checkKnownErrors(c *nodeCase) {
	if condition := c.Node.Conditions.Get("SufficientIP"); condition.IsFalse() {
		// Terway's own verdict on the node.
		f := c.Suspect(cni.SubnetAddresses, finding.SubnetExhausted, "by-condition", c.SubnetSubject(vSwitchID.FindString(condition.Message)),
			"The CNI says that it cannot get enough addresses for the node.")
		f.Add(finding.FromState, `%s has SufficientIP=False: "%s"`, c.NodeName(), text.Shorten(condition.Reason+" "+condition.Message, 140))
		f.Steps = append(f.Steps, finding.Read("See the zone's vSwitches, and add one with room", "kubectl -n kube-system get configmap eni-config -o jsonpath='{.data.eni_conf}' | grep -A5 vswitches"))
		if message, found := c.Find("vsw-"); found {
			f.Subject = c.SubnetSubject(vSwitchID.FindString(message.Text))
		}
	}
	for _, known := range knownErrors {
		if len(c.Stuck) == 0 || c.IsExplained() || c.Result(known.topic) != "" || !c.Heard(known.phrases...) {
			continue
		}
		message, _ := c.Find(known.phrases...)
		f := c.Suspect(known.topic, known.topic.Code(), "by-message", c.Subject(), "%s", known.summary)
		if known.topic == cni.SubnetAddresses {
			f.Subject = c.SubnetSubject(vSwitchID.FindString(message.Text))
		}
		c.Cite(f, known.phrases...)
		f.Steps = append(f.Steps, finding.Read("See the CNI's configuration, which names its ranges", c.OnHost("cat /etc/cni/net.d/*")))
	}
}
