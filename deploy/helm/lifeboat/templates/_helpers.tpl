{{/* Short enough for the suffix -metrics, and a DNS label, as a store's name must be. */}}
{{- define "lifeboat.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (hasPrefix "lifeboat" $name) }}{{ $name = print "lifeboat-" $name }}{{ end -}}
{{- if gt (len $name) 55 }}{{ $name = print (trunc 46 $name) "-" (sha256sum $name | trunc 8) }}{{ end -}}
{{- $name -}}
{{- end }}

{{- define "lifeboat.selector" -}}
app.kubernetes.io/name: lifeboat
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "lifeboat.labels" -}}
{{ include "lifeboat.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes the root as "root", and optionally "name", "namespace", "labels" and "annotations". */}}
{{- define "lifeboat.metadata" -}}
metadata:
  name: {{ .name | default (include "lifeboat.name" .root) | quote }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  labels: {{- merge (include "lifeboat.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Takes "root", "rules", and the "name" and "namespace" of lifeboat.metadata. */}}
{{- define "lifeboat.grant" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "lifeboat.metadata" . }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "lifeboat.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "lifeboat.name" .root }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
