{{- include "lifeboat.check" . }}
{{- $facts := include "lifeboat.facts" . | fromJson -}}
apiVersion: apps/v1
kind: Deployment
{{ include "lifeboat.metadata" (dict "root" . "annotations" (dict "lifeboat/store" $facts.store)) }}
spec:
  replicas: {{ int .Values.replicas }}
  # A pod that starts and soon exits must not pass for the old one's successor.
  minReadySeconds: 10
  {{- if .Values.storeClaim }}
  strategy: {type: Recreate}
  {{- else }}
  # With no surge, a roll needs no spare node.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels: {{- include "lifeboat.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "lifeboat.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "lifeboat.config" . | sha256sum)) (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "lifeboat.name" . }}
      enableServiceLinks: false
      {{- $security := deepCopy (.Values.podSecurityContext | default dict) }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- else }}
      {{- /* ICMP probes with no capability. */}}
      {{- $_ := merge $security (dict "sysctls" (list (dict "name" "net.ipv4.ping_group_range" "value" "0 2147483647"))) }}
      {{- end }}
      securityContext: {{- toYaml $security | nindent 8 }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "priorityClassName" | merge (dict "imagePullSecrets" .Values.image.pullSecrets) }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      affinity:
        {{- with .Values.nodeAffinity }}
        nodeAffinity: {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "lifeboat.selector" . | fromYaml)) }}
        podAntiAffinity:
          {{- if eq .Values.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution: {{- list $apart | toYaml | nindent 12 }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution: {{- list (dict "weight" 100 "podAffinityTerm" $apart) | toYaml | nindent 12 }}
          {{- end }}
      containers:
        - name: lifeboat
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, -c, /etc/lifeboat/lifeboat.yaml{{ if .Values.dryRun }}, --dry-run{{ end }}]
          env:
            # Lifeboat never fences a compute host of this name.
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: OS_CLIENT_CONFIG_FILE, value: /etc/openstack/clouds.yaml}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            {{- range $name, $port := $facts.ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          # Neither an outage of Nova nor being a follower fails /healthz.
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
          # A follower is ready while it sees a leader. An election is shorter than three periods.
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/lifeboat, readOnly: true}
            - {name: clouds, mountPath: /etc/openstack, readOnly: true}
            - {name: socket, mountPath: /run/lifeboat}
            {{- if .Values.storeClaim }}
            - {name: store, mountPath: /var/lib/lifeboat}
            {{- end }}
            {{- range $i, $secret := .Values.secrets }}
            - {name: secret-{{ $i }}, mountPath: /secrets/{{ $secret }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ include "lifeboat.name" . }}}}
        - {name: clouds, secret: {secretName: {{ quote .Values.cloudsSecret }}}}
        - {name: socket, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        {{- with .Values.storeClaim }}
        - {name: store, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- end }}
        {{- range $i, $secret := .Values.secrets }}
        - {name: secret-{{ $i }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
