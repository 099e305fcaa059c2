{{- $app := .Values.haApp }}
{{- /* An upgrade from xrd-ha-app's chart with --reuse-values gets none of this one's defaults. */}}
{{- $_ := set $app "metricsPort" ($app.metricsPort | default 9750) }}
{{- include "xrd-ha-app.check" . }}
{{- $name := include "xrd-ha-app.objectName" . | quote -}}
apiVersion: apps/v1
kind: Deployment
{{ include "xrd-ha-app.metadata" (list . nil) }}
spec:
  replicas: 1
  selector:
    matchLabels: {{ include "xrd-ha-app.selector" . }}
  template:
    metadata:
      labels: {{ include "xrd-ha-app.labels" . }}
      annotations: {{ merge (dict "config-checksum" (include "xrd-ha-app.config" . | sha256sum)) ($app.annotations | default dict) | toJson }}
    spec:
      serviceAccountName: {{ $name }}
      # EKS mounts a token of its own for the IAM role.
      automountServiceAccountToken: false
      {{- $pullSecrets := concat (dig "image" "pullSecrets" nil .Values.global | default list) ($app.image.pullSecrets | default list) | uniq }}
      {{- range $key, $value := dict "imagePullSecrets" $pullSecrets "securityContext" $app.podSecurityContext "nodeSelector" $app.nodeSelector "tolerations" $app.tolerations }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $app.affinity }}
      affinity: {{- tpl . $ | nindent 8 }}
      {{- end }}
      containers:
        - name: main
          {{- $repository := required "haApp.image.repository is empty; push the image `lifeboat-xrd-ha-app` to your registry, and name it there" $app.image.repository }}
          image: {{ printf "%s:%s" $repository ($app.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $app.image.pullPolicy }}
          env:
            - {name: LIFEBOAT_METRICS, value: ":{{ int $app.metricsPort }}"}
            # For the socket of `lifeboat status`.
            - {name: XDG_STATE_HOME, value: /run}
          ports:
            - {name: telemetry, containerPort: {{ int $app.service.targetPort }}}
            - {name: metrics, containerPort: {{ int $app.metricsPort }}}
          # There is no readiness probe: /readyz fails with EC2, and a router that is turned away dials again only after 30 s.
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 120}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $app.resources }}
          resources: {{ toJson . }}
          {{- end }}
          {{- with ($app.containerSecurityContext | default dict).main }}
          securityContext: {{ toJson . }}
          {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/ha_app, readOnly: true}
            - {name: socket, mountPath: /run/lifeboat}
      volumes:
        - {name: config, configMap: {name: {{ $name }}, items: [{key: config, path: config.yaml}]}}
        - {name: socket, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
