provision:
  address: 172.22.0.3/24
  macs: ["52:54:00:aa:00:01", "52:54:00:aa:00:02"]
  other_subnets: true
  lease: 2s
  shared_dir: /srv/boot
  dhcp:
    range: "172.22.0.10,172.22.0.100"
    hosts: ["52:54:00:00:00:09,172.22.0.9"]
    options: ["option:ntp-server,172.22.0.1"]
    ignore: "tag:!known"
    gateway: 172.22.0.1
    dns: [172.22.0.3]
    dns_port: 53
    firmware: {bios: /opt/bios.kpxe, uefi: /opt/x86.efi, uefi_arm64: /opt/arm.efi}
  http: {serve: false, port: 6180, tls_port: 6183}
  images:
    - url: https://images.example.test/ipa.tar.gz
      sha256: abababababababababababababababababababababababababababababababab
      cache: http://cache.example.test/images
      max_size: 2GiB
      insecure: true
    - {url: "https://images.example.test/disk.qcow2", name: os.qcow2}
  commands:
    - run: [/bin/runironic, --debug]
