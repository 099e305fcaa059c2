store: file://./state
socket: /run/lb.sock
metrics: ""
log:
  level: debug
  format: json
fence_defaults:
  agent: ipmi
  username: admin
  password: 0123
  cipher: 17
  insecure: true
fencing:
  c1: 127.0.0.11
  c2: &redfish
    agent: redfish
    address: 127.0.0.12
    password: no
    timeout: 3m
  c3:
    - <<: *redfish
      address: 127.0.0.13
      system: "1"
    - - 127.0.0.14
      - {address: "127.0.0.15:624", password: 1e3, privilege: operator}
compute:
  cloud: overcloud
  shared_storage: [ceph, nfs]
  tag: ha
  probe:
    method: tcp
    port: 2222
    addresses:
      c1: [127.0.1.1, "::1"]
      c2: 127.0.1.2
  detect:
    silent_for: 3s
    unsure_for: 1h30m
    fence_reachable_after: 10m
    max_down: 2
  recover:
    wait_for_return: 45s
    stopped: leave
    rejoin: false
    steady_for: 1m
    parallel: 8
    attempts: 2
    timeout: 10m
    late_requests: 2m
