image:
  # Required: where you pushed the image `lifeboat`.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: the text of lifeboat.yaml, as `config: |` or `--set-file config=lifeboat.yaml`.
# The chart adds store, socket and metrics where they are missing.
config: ""

# Required: a Secret with the key clouds.yaml, and secure.yaml if you use one. It is mounted at /etc/openstack.
cloudsSecret: ""

# More Secrets. Each key becomes the file /secrets/SECRET/KEY, for password_file and the like.
secrets: []

replicas: 2

# Decide and record, but touch nothing.
dryRun: false

# required: no two replicas on one node. preferred: also start on a cluster with too few nodes.
antiAffinity: required

# For a file:// store: a PersistentVolumeClaim of your own, so that it outlasts the release.
storeClaim: ""

# Reach BMCs and hosts from the node's networks. Pod Security "restricted" and "baseline" forbid it.
hostNetwork: false

rbac:
  # false: bind roles of your own to the service account.
  create: true
  # Allow reading and switching the BareMetalHosts that config names, and no others.
  bareMetalHosts: false

# The Service NAME-api, if config has api.listen.
apiService:
  type: ClusterIP
  annotations: {}

# Both need the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  # The rules cover every Lifeboat that Prometheus scrapes, so one release should have them.
  enabled: false
  labels: {}

# No limits: a leader that is throttled loses its lease.
resources:
  requests: {cpu: 50m, memory: 64Mi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
podLabels: {}
env: []
nodeSelector: {}
nodeAffinity: {}
tolerations: []
priorityClassName: ""
