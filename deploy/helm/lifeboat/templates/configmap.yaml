apiVersion: v1
kind: ConfigMap
{{ include "lifeboat.metadata" (dict "root" .) }}
data:
  lifeboat.yaml: {{ include "lifeboat.config" . | quote }}
