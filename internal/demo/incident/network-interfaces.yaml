NetworkInterfaces:
- NetworkInterfaceId: eni-021c6b0ffac1454ec
  SubnetId: subnet-0436f2e3
  VpcId: vpc-0fa89a72ca1900e2b
  Status: in-use
  Description: ELB app/storefront/58155da32130493e
  InterfaceType: interface
  RequesterManaged: true
  Attachment: {DeviceIndex: 1, DeleteOnTermination: false, Status: attached}
  PrivateIpAddress: 10.143.0.35
  PrivateIpAddresses:
  - {Primary: true, PrivateIpAddress: 10.143.0.35}
  TagSet: []
- NetworkInterfaceId: eni-01b10359a7947958d
  SubnetId: subnet-0436f2e3
  VpcId: vpc-0fa89a72ca1900e2b
  Status: in-use
  Description: ELB app/storefront/58155da32130493e
  InterfaceType: interface
  RequesterManaged: true
  Attachment: {DeviceIndex: 1, DeleteOnTermination: false, Status: attached}
  PrivateIpAddress: 10.143.0.44
  PrivateIpAddresses:
  - {Primary: true, PrivateIpAddress: 10.143.0.44}
  TagSet: []
- NetworkInterfaceId: eni-0e31a94bfbc68d5ee
  SubnetId: subnet-0436f2e3
  VpcId: vpc-0fa89a72ca1900e2b
  Status: in-use
  Description: ''
  InterfaceType: interface
  RequesterManaged: false
  Attachment: {InstanceId: i-01c6d5f997760962f, DeviceIndex: 0, DeleteOnTermination: true, Status: attached}
  PrivateIpAddress: 10.143.0.78
  PrivateIpAddresses:
  - {Primary: true, PrivateIpAddress: 10.143.0.78}
  - {Primary: false, PrivateIpAddress: 10.143.0.65}
  - {Primary: false, PrivateIpAddress: 10.143.0.67}
  - {Primary: false, PrivateIpAddress: 10.143.0.76}
  - {Primary: false, PrivateIpAddress: 10.143.0.71}
  - {Primary: false, PrivateIpAddress: 10.143.0.70}
  - {Primary: false, PrivateIpAddress: 10.143.0.64}
  - {Primary: false, PrivateIpAddress: 10.143.0.91}
  - {Primary: false, PrivateIpAddress: 10.143.0.88}
  - {Primary: false, PrivateIpAddress: 10.143.0.62}
  TagSet:
  - {Key: node.k8s.amazonaws.com/instance_id, Value: i-01c6d5f997760962f}
- NetworkInterfaceId: eni-037f459f65decc15a
  SubnetId: subnet-0436f2e3
  VpcId: vpc-0fa89a72ca1900e2b
  Status: in-use
  Description: aws-K8S-i-01c6d5f997760962f
  InterfaceType: interface
  RequesterManaged: false
  Attachment: {InstanceId: i-01c6d5f997760962f, DeviceIndex: 1, DeleteOnTermination: true, Status: attached}
  PrivateIpAddress: 10.143.0.111
  PrivateIpAddresses:
  - {Primary: true, PrivateIpAddress: 10.143.0.111}
  - {Primary: false, PrivateIpAddress: 10.143.0.106}
  - {Primary: false, PrivateIpAddress: 10.143.0.83}
  - {Primary: false, PrivateIpAddress: 10.143.0.10}
  - {Primary: false, PrivateIpAddress: 10.143.0.7}
  - {Primary: false, PrivateIpAddress: 10.143.0.52}
  - {Primary: false, PrivateIpAddress: 10.143.0.20}
  - {Primary: false, PrivateIpAddress: 10.143.0.119}
  - {Primary: false, PrivateIpAddress: 10.143.0.104}
  - {Primary: false, PrivateIpAddress: 10.143.0.50}
  TagSet:
  - {Key: node.k8s.amazonaws.com/instance_id, Value: i-01c6d5f997760962f}
  - {Key: node.k8s.amazonaws.com/createdAt, Value: '2026-12-01T11:02:09Z'}
  - {Key: cluster.k8s.amazonaws.com/name, Value: harbor}
- NetworkInterfaceId: eni-01b0c7366f7460fae
  SubnetId: subnet-0436f2e3
  VpcId: vpc-0fa89a72ca1900e2b
  Status: in-use
  Description: ''
  InterfaceType: interface
  RequesterManaged: false
  Attachment: {InstanceId: i-022c5632f98b9f491, DeviceIndex: 0, DeleteOnTermination: true, Status: attached}
  PrivateIpAddress: 10.143.0.49
  PrivateIpAddresses:
  - {Primary: true, PrivateIpAddress: 10.143.0.49}
  - {Primary: false, PrivateIpAddress: 10.143.0.82}
  - {Primary: false, PrivateIpAddress: 10.143.0.51}
  - {Primary: false, PrivateIpAddress: 10.143.0.120}
  - {Primary: false, PrivateIpAddress: 10.143.0.23}
  - {Primary: false, PrivateIpAddress: 10.143.0.31}
  - {Primary: false, PrivateIpAddress: 10.143.0.121}
  - {Primary: false, PrivateIpAddress: 10.143.0.109}
  - {Primary: false, PrivateIpAddress: 10.143.0.122}
  - {Primary: false, PrivateIpAddress: 10.143.0.115}
  - {Primary: false, PrivateIpAddress: 10.143.0.17}
  - {Primary: false, PrivateIpAddress: 10.143.0.15}
  - {Primary: false, PrivateIpAddress: 10.143.0.118}
  - {Primary: false, PrivateIpAddress: 10.143.0.117}
  - {Primary: false, PrivateIpAddress: 10.143.0.60}
  TagSet:
  - {Key: node.k8s.amazonaws.com/instance_id, Value: i-022c5632f98b9f491}
- NetworkInterfaceId: eni-0f908f4b1a4e3c632
  SubnetId: subnet-0436f2e3
  VpcId: vpc-0fa89a72ca1900e2b
  Status: in-use
  Description: aws-K8S-i-022c5632f98b9f491
  InterfaceType: interface
  RequesterManaged: false
  Attachment: {InstanceId: i-022c5632f98b9f491, DeviceIndex: 1, DeleteOnTermination: true, Status: attached}
  PrivateIpAddress: 10.143.0.53
  PrivateIpAddresses:
  - {Primary: true, PrivateIpAddress: 10.143.0.53}
  - {Primary: false, PrivateIpAddress: 10.143.0.86}
  - {Primary: false, PrivateIpAddress: 10.143.0.54}
  - {Primary: false, PrivateIpAddress: 10.143.0.126}
  - {Primary: false, PrivateIpAddress: 10.143.0.124}
  - {Primary: false, PrivateIpAddress: 10.143.0.22}
  - {Primary: false, PrivateIpAddress: 10.143.0.24}
  - {Primary: false, PrivateIpAddress: 10.143.0.28}
  - {Primary: false, PrivateIpAddress: 10.143.0.96}
  - {Primary: false, PrivateIpAddress: 10.143.0.14}
  - {Primary: false, PrivateIpAddress: 10.143.0.103}
  - {Primary: false, PrivateIpAddress: 10.143.0.18}
  - {Primary: false, PrivateIpAddress: 10.143.0.92}
  - {Primary: false, PrivateIpAddress: 10.143.0.11}
  - {Primary: false, PrivateIpAddress: 10.143.0.95}
  TagSet:
  - {Key: node.k8s.amazonaws.com/instance_id, Value: i-022c5632f98b9f491}
  - {Key: node.k8s.amazonaws.com/createdAt, Value: '2026-12-01T11:02:09Z'}
  - {Key: cluster.k8s.amazonaws.com/name, Value: harbor}
- NetworkInterfaceId: eni-08610dffafca85f65
  SubnetId: subnet-0436f2e3
  VpcId: vpc-0fa89a72ca1900e2b
  Status: in-use
  Description: ''
  InterfaceType: interface
  RequesterManaged: false
  Attachment: {InstanceId: i-00a20fb7ce6fdd6b8, DeviceIndex: 0, DeleteOnTermination: true, Status: attached}
  PrivateIpAddress: 10.143.0.9
  PrivateIpAddresses:
  - {Primary: true, PrivateIpAddress: 10.143.0.9}
  - {Primary: false, PrivateIpAddress: 10.143.0.114}
  - {Primary: false, PrivateIpAddress: 10.143.0.99}
  - {Primary: false, PrivateIpAddress: 10.143.0.48}
  - {Primary: false, PrivateIpAddress: 10.143.0.27}
  - {Primary: false, PrivateIpAddress: 10.143.0.112}
  - {Primary: false, PrivateIpAddress: 10.143.0.8}
  - {Primary: false, PrivateIpAddress: 10.143.0.58}
  - {Primary: false, PrivateIpAddress: 10.143.0.97}
  - {Primary: false, PrivateIpAddress: 10.143.0.55}
  - {Primary: false, PrivateIpAddress: 10.143.0.93}
  - {Primary: false, PrivateIpAddress: 10.143.0.4}
  - {Primary: false, PrivateIpAddress: 10.143.0.21}
  - {Primary: false, PrivateIpAddress: 10.143.0.57}
  - {Primary: false, PrivateIpAddress: 10.143.0.25}
  TagSet:
  - {Key: node.k8s.amazonaws.com/instance_id, Value: i-00a20fb7ce6fdd6b8}
- NetworkInterfaceId: eni-0c20d30647ef0f02e
  SubnetId: subnet-0436f2e3
  VpcId: vpc-0fa89a72ca1900e2b
  Status: in-use
  Description: aws-K8S-i-00a20fb7ce6fdd6b8
  InterfaceType: interface
  RequesterManaged: false
  Attachment: {InstanceId: i-00a20fb7ce6fdd6b8, DeviceIndex: 1, DeleteOnTermination: true, Status: attached}
  PrivateIpAddress: 10.143.0.101
  PrivateIpAddresses:
  - {Primary: true, PrivateIpAddress: 10.143.0.101}
  - {Primary: false, PrivateIpAddress: 10.143.0.108}
  - {Primary: false, PrivateIpAddress: 10.143.0.85}
  - {Primary: false, PrivateIpAddress: 10.143.0.80}
  - {Primary: false, PrivateIpAddress: 10.143.0.116}
  - {Primary: false, PrivateIpAddress: 10.143.0.87}
  - {Primary: false, PrivateIpAddress: 10.143.0.6}
  - {Primary: false, PrivateIpAddress: 10.143.0.30}
  - {Primary: false, PrivateIpAddress: 10.143.0.12}
  - {Primary: false, PrivateIpAddress: 10.143.0.84}
  - {Primary: false, PrivateIpAddress: 10.143.0.105}
  - {Primary: false, PrivateIpAddress: 10.143.0.63}
  - {Primary: false, PrivateIpAddress: 10.143.0.29}
  - {Primary: false, PrivateIpAddress: 10.143.0.89}
  - {Primary: false, PrivateIpAddress: 10.143.0.56}
  TagSet:
  - {Key: node.k8s.amazonaws.com/instance_id, Value: i-00a20fb7ce6fdd6b8}
  - {Key: node.k8s.amazonaws.com/createdAt, Value: '2026-12-01T11:02:09Z'}
  - {Key: cluster.k8s.amazonaws.com/name, Value: harbor}
- NetworkInterfaceId: eni-0d30fb4b824f27462
  SubnetId: subnet-0436f2e3
  VpcId: vpc-0fa89a72ca1900e2b
  Status: in-use
  Description: ''
  InterfaceType: interface
  RequesterManaged: false
  Attachment: {InstanceId: i-0f14561b37f4335ab, DeviceIndex: 0, DeleteOnTermination: true, Status: attached}
  PrivateIpAddress: 10.143.0.98
  PrivateIpAddresses:
  - {Primary: true, PrivateIpAddress: 10.143.0.98}
  TagSet:
  - {Key: node.k8s.amazonaws.com/instance_id, Value: i-0f14561b37f4335ab}
- NetworkInterfaceId: eni-013f56a2eb9c14d70
  SubnetId: subnet-09c1d7a5
  VpcId: vpc-0fa89a72ca1900e2b
  Status: in-use
  InterfaceType: interface
  Attachment: {InstanceId: i-07d41c9be2a65f310, DeviceIndex: 0, DeleteOnTermination: true, Status: attached}
  PrivateIpAddress: 10.143.4.10
  PrivateIpAddresses:
  - {Primary: true, PrivateIpAddress: 10.143.4.10}
  Ipv4Prefixes:
  - {Ipv4Prefix: 10.143.4.16/28}
  - {Ipv4Prefix: 10.143.4.32/28}
- NetworkInterfaceId: eni-846d7b30c1f5e29a0
  SubnetId: subnet-09c1d7a5
  VpcId: vpc-0fa89a72ca1900e2b
  Status: in-use
  InterfaceType: interface
  Attachment: {InstanceId: i-0a92e5f1c03b7d648, DeviceIndex: 0, DeleteOnTermination: true, Status: attached}
  PrivateIpAddress: 10.143.4.11
  PrivateIpAddresses:
  - {Primary: true, PrivateIpAddress: 10.143.4.11}
  Ipv4Prefixes: []
