# Lifeboat has no role until this file gives it one, and does not start without.
# For an OpenStack cloud, delete this file and let `lifeboat init` write it.
# /usr/share/doc/lifeboat has the steps in getting-started.md, and every key in configuration.md.
#
# The group lifeboat must be able to read this file, and each one that it names.

# fencing:
#   compute-01: {agent: ipmi, address: 10.1.0.11, username: admin, password_file: /etc/lifeboat/bmc}
# compute:
#   cloud: overcloud      # from /etc/openstack/clouds.yaml
#   shared_storage: []
