{{- if gt (int .Values.replicas) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "lifeboat.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  # An outage of Nova or the store must not block the drain of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lifeboat.selector" . | nindent 6 }}
{{- end }}
