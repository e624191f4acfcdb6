Vpcs:
- VpcId: vpc-0fa89a72ca1900e2b
  CidrBlock: 10.143.0.0/16
  CidrBlockAssociationSet:
  - CidrBlock: 10.143.0.0/16
    CidrBlockState: {State: associated}
