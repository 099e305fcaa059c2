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
  c4:
    - {agent: bmh, namespace: metal, name: c4, annotation: ha, address: "https://127.0.0.16:6443", token: abc.def}
    - {agent: noop}
compute:
  cloud: overcloud
  region: two
  markers: instanceha
  select:
    aggregates: true
    flavors: true
    images: true
    metadata: true
    all_until_tagged: true
    names: ["db-[0-9]", "*"]
    skip_names: test-*
  kdump:
    listen: 127.0.0.1:7510
    wait: 70s
    addresses: {c1: 127.0.2.1}
  heartbeat:
    listen: "[::1]:7511"
    key_file: key
    previous_key_file: previous
    timeout: 50s
    cliff: 30%
    cliff_for: 4m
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
    vital:
      networks: [127.0.1.9/24, "fd00:2::/64"]
      lost_for: 90s
  fault_domains:
    from: aggregates
    strict: true
    return_home: false
    cross_zone_volumes: false
  recover:
    wait_for_return: 45s
    stopped: move
    delay: 7s
    stagger: 500ms
    per_host: 4
    ordered: true
    force_enable: true
    rejoin_only: true
    max_fences: 6
    fence_window: 1h
    spares: zone
    spare_target: true
    rejoin: false
    steady_for: 1m
    parallel: 8
    attempts: 2
    timeout: 10m
    late_requests: 2m
    reboot_migration: false
    restart_crashed: true
