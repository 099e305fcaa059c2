global:
  vrid: 7
  labels: {site: one}
  image:
    pullSecrets: [{name: pull}]
haApp:
  image: {repository: registry.example.org/lifeboat-xrd-ha-app, tag: latest}
  labels: {team: edge}
  annotations: {note: pod}
  podSecurityContext: {runAsNonRoot: true, runAsUser: 1000}
  tolerations: [{operator: Exists}]
  resources:
    limits: {memory: 128Mi}
  # The other pods of the test have the default.
  metricsPort: 9760
  service:
    exposedPort: 57400
    clusterIP: 10.0.0.77
    annotations: {note: telemetry}
  serviceAccount:
    annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/ha"}
  config: |
    groups:
      - xr_interface: HundredGigE0/0/0/1
        vrid: {{ .Values.global.vrid }}
        action: {type: aws_activate_vip, device_index: 1, vip: 10.0.2.100}
xrd:
  image: {repository: registry.example.org/xrd-vrouter}
