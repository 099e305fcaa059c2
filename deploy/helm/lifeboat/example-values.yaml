# kubectl create secret generic clouds --from-file=clouds.yaml
# kubectl create secret generic bmc --from-file=password
image:
  repository: registry.example.org/lifeboat
cloudsSecret: clouds
secrets: [bmc]
config: |
  fence_defaults: {agent: redfish, username: lifeboat, password_file: /secrets/bmc/password}
  fencing:
    compute-01: bmc-01.example.org
    compute-02: bmc-02.example.org
  compute:
    cloud: overcloud
