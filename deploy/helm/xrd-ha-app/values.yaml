# Shared with the router's chart. Keys of your own are allowed.
global:
  image:
    pullSecrets: []
  labels: {}

haApp:
  # Objects are called NAME-RELEASE. A name with a template in it is the whole name.
  name: ""
  image:
    # Required: where you pushed the image `lifeboat-xrd-ha-app`.
    repository: ""
    # Default: the chart's appVersion.
    tag: ""
    pullPolicy: Always
    pullSecrets: []

  # The text of config.yaml, as a template.
  config: |
    groups: []

  service:
    # What the router dials.
    exposedPort: 50051
    clusterIP: ""
    # Must be global.port in config.
    targetPort: 50051
    annotations: {}
  serviceAccount:
    annotations: {}
  # /healthz, /readyz and /metrics, on the pod's port `metrics`.
  metricsPort: 9750

  # A template. Addresses move to the pod's own instance, which must therefore be the router's.
  affinity: |
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app.kubernetes.io/name: xrd, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  nodeSelector: {}
  tolerations: []
  resources: {}
  # Of the pod.
  annotations: {}
  # Of every object.
  labels: {}

  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  containerSecurityContext:
    main:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}

# The values of Cisco's chart xrd-vrouter.
xrd:
  enabled: true
