SubnetIpv4CidrReservations: []
SubnetIpv6CidrReservations: []
