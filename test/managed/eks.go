package managed

import (
	"cmp"
	"fmt"

	"github.com/podberth/podberth/test/fakecloud"
)

// EKS has m5.large nodes with one ENI each, and a subnet in each zone.
type EKS struct {
	// Free has the free addresses of each zone's subnet, and NodesPerZone is 1 by default.
	Free         []int
	NodesPerZone int
	// UpdateConfig is the node group's. Labels take the place of its label.
	UpdateConfig, Labels string
	// SpareFree, if above 0, adds subnet-spare to the first zone.
	SpareFree int
}

// Cluster returns the cluster.
func (e EKS) Cluster() Cluster {
	c := Cluster{Objects: []string{`{apiVersion: apps/v1, kind: DaemonSet,
 metadata: {namespace: kube-system, name: aws-node},
 spec: {template: {spec: {hostNetwork: true, containers: [{name: aws-node, image: "amazon-k8s-cni:v1.20.0",
 env: [{name: CLUSTER_NAME, value: prod}]}]}}}}`}}
	const subnet = `{SubnetId: subnet-%s, VpcId: vpc-1, AvailabilityZone: eu-west-1%c, CidrBlock: 10.0.%d.0/24,
 AvailableIpAddressCount: %d}`
	var subnets, enis, ids []string
	for z, free := range e.Free {
		letter := 'a' + rune(z)
		subnets, ids = append(subnets, asJSON(subnet, string(letter), letter, z, free)),
			append(ids, "subnet-"+string(letter))
		for i := range cmp.Or(e.NodesPerZone, 1) {
			name, first := fmt.Sprintf("%c%d", letter, i), 10+10*i
			var addresses []string
			for offset := range 10 {
				addresses = append(addresses,
					fmt.Sprintf("{PrivateIpAddress: 10.0.%d.%d, Primary: %t}", z, first+offset, offset == 0))
			}
			enis = append(enis, asJSON(`{NetworkInterfaceId: eni-%s, SubnetId: subnet-%c, VpcId: vpc-1, Status: in-use,
 Attachment: {InstanceId: i-%[1]s, DeleteOnTermination: true}, PrivateIpAddresses: %[3]s,
 TagSet: [{Key: "eks:cluster-name", Value: prod}]}`, name, letter, list(addresses...)))
			c.add(node{
				name: name, zone: "eu-west-1" + string(letter),
				spec: fmt.Sprintf(`providerID: "aws:///eu-west-1%c/i-%s"`, letter, name),
				labels: fmt.Sprintf("node.kubernetes.io/instance-type: m5.large, topology.k8s.aws/zone-id: az%d, ", z) +
					cmp.Or(e.Labels, "eks.amazonaws.com/nodegroup: work"),
				address: fmt.Sprintf("10.0.%d.%d", z, first), podAddress: fmt.Sprintf("10.0.%d.%d", z, first+1),
				maxPods: 29,
			})
		}
	}
	if e.SpareFree > 0 {
		subnets = append(subnets, asJSON(subnet, "spare", 'a', 9, e.SpareFree))
	}
	c.Files = map[string]string{
		"subnets.json": `{"Subnets":` + list(subnets...) + "}",
		"enis.json":    `{"NetworkInterfaces":` + list(enis...) + "}",
	}
	if e.Labels == "" {
		group := asJSON(`{nodegroup: {nodegroupName: work, clusterName: prod, subnets: %s,
  updateConfig: {%s}, scalingConfig: {maxSize: 40}}}`,
			list(ids...), e.UpdateConfig)
		c.Files["nodegroup.json"], c.Replies = group, fakecloud.Replies{"/clusters/prod/node-groups/work": {group}}
	}
	return c
}
