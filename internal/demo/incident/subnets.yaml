Subnets:
- SubnetId: subnet-0436f2e3
  VpcId: vpc-0fa89a72ca1900e2b
  OwnerId: '111122223333'
  AvailabilityZone: eu-west-1a
  CidrBlock: 10.143.0.0/25
  AvailableIpAddressCount: 40
  Tags:
  - {Key: Name, Value: private-a}
  - {Key: kubernetes.io/cluster/harbor, Value: shared}
- SubnetId: subnet-09c1d7a5
  VpcId: vpc-0fa89a72ca1900e2b
  OwnerId: '111122223333'
  AvailabilityZone: eu-west-1b
  CidrBlock: 10.143.4.0/23
  AvailableIpAddressCount: 473
  Tags:
  - {Key: Name, Value: private-b}
