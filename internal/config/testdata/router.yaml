router:
  listen: 127.0.0.1:57500
  allowed_peers: [127.0.0.1, "2001:db8::/64"]
  keepalived_fifo: /run/keepalived.fifo
  check_every: 5s
  aws:
    endpoint: http://127.0.0.1:9
    region: eu-west-1
    instance_id: i-0a
  neutron:
    cloud: edge
    region: one
  groups:
    - interface: HundredGigE0/0/0/1
      vrid: 1
      actions:
        - aws_vip: {device_index: 1, address: 10.0.2.100}
        - aws_route: {route_table: rtb-01, destination: 192.0.2.0/24, interface_id: eni-0a1}
        - aws_route: {route_table: rtb-01, destination: pl-01, device_index: 0}
        - aws_elastic_ip: {allocation_id: eipalloc-01, device_index: 1, private_address: 10.0.2.100}
    - interface: HundredGigE0/0/0/1
      vrid: 1
      family: ipv6
      actions:
        - aws_route: {route_table: rtb-01, destination: "2001:db8:0::/48", device_index: 1}
    - instance: VI_1
      actions:
        - neutron_floating_ip: {id: 0000000a-0000-4000-8000-000000000001, port: 0000000a-0000-4000-8000-000000000002, fixed_address: 10.0.0.5}
        - neutron_route: {router: 0000000a-0000-4000-8000-000000000003, destination: 0.0.0.0/0, next_hop: 10.0.0.5}
