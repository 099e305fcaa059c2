{{- $name := include "lifeboat.name" . -}}
{{- $ports := (include "lifeboat.facts" . | fromJson).ports -}}
apiVersion: v1
kind: Service
{{ include "lifeboat.metadata" (dict "root" . "name" (print $name "-metrics") "labels" (dict "app.kubernetes.io/component" "metrics")) }}
spec:
  clusterIP: None
  # The metrics of a replica that is not ready say why.
  publishNotReadyAddresses: true
  selector: {{- include "lifeboat.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ $ports.metrics }}, targetPort: metrics}
{{- with $ports.api }}
---
apiVersion: v1
kind: Service
{{ include "lifeboat.metadata" (dict "root" $ "name" (print $name "-api") "annotations" $.Values.apiService.annotations) }}
spec:
  type: {{ $.Values.apiService.type }}
  # While Nova is down the leader is not ready. A follower then answers, if there is one.
  publishNotReadyAddresses: {{ eq (int $.Values.replicas) 1 }}
  selector: {{- include "lifeboat.selector" $ | nindent 4 }}
  ports:
    - {name: api, port: {{ . }}, targetPort: api}
{{- end }}
