name: lifeboat
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: Lifeboat maintainers
license: Apache-2.0
description: |-
  Keeps workloads running when the machine under them fails
  Lifeboat fences a dead OpenStack compute host and restarts its servers
  elsewhere. It also moves a router's cloud addresses, and a provisioning
  address with its DHCP, TFTP and HTTP.
# /var/lib/lifeboat is not listed: systemd makes it, so no removal can take the store.
contents:
  - {src: "${BINARY}", dst: /usr/bin/lifeboat, expand: true, file_info: {mode: 0755}}
  - {dst: /etc/lifeboat, type: dir, file_info: {mode: 0750, group: lifeboat}}
  - {src: release/package/lifeboat.yaml, dst: /etc/lifeboat/lifeboat.yaml, type: config|noreplace, file_info: {mode: 0640, group: lifeboat}}
  - {src: deploy/systemd/*.service, dst: /usr/lib/systemd/system/, file_info: {mode: 0644}}
  - {src: release/package/completion.bash, dst: /usr/share/bash-completion/completions/lifeboat, file_info: {mode: 0644}}
  - {src: docs/*.md, dst: /usr/share/doc/lifeboat/, file_info: {mode: 0644}}
  - {src: "${NOTICES}", dst: /usr/share/doc/lifeboat/copyright, expand: true, packager: deb, file_info: {mode: 0644}}
  - {src: "${NOTICES}", dst: /usr/share/licenses/lifeboat/LICENSE, expand: true, type: license, packager: rpm, file_info: {mode: 0644}}
scripts:
  preinstall: release/package/preinstall.sh
  postinstall: release/package/postinstall.sh
  preremove: release/package/preremove.sh
  postremove: release/package/postremove.sh
overrides:
  deb:
    depends: [passwd]
    recommends: [ca-certificates]
    suggests: [dnsmasq-base, fence-agents, ipxe]
  rpm:
    recommends: [ca-certificates]
    suggests: [dnsmasq, ipxe-bootimgs]
    depends: [/usr/sbin/useradd]
rpm:
  buildhost: localhost
