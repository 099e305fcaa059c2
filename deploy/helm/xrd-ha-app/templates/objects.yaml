{{- $app := .Values.haApp -}}
apiVersion: v1
kind: ConfigMap
{{ include "xrd-ha-app.metadata" (list . nil) }}
data:
  config: {{ include "xrd-ha-app.config" . | quote }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "xrd-ha-app.metadata" (list . $app.serviceAccount.annotations) }}
---
apiVersion: v1
kind: Service
{{ include "xrd-ha-app.metadata" (list . $app.service.annotations) }}
spec:
  # The router's pod has the release's label too.
  selector: {{ include "xrd-ha-app.selector" . }}
  {{- with $app.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  ports:
    - {port: {{ int $app.service.exposedPort }}, targetPort: {{ int $app.service.targetPort }}}
