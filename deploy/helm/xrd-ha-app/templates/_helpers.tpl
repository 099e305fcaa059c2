{{/* Names and the selector are those of xrd-ha-app's chart, since an upgrade can change neither. */}}
{{- define "xrd-ha-app.app" -}}
{{ tpl (.Values.haApp.name | default .Chart.Name) . | trimSuffix "-" }}
{{- end }}

{{- define "xrd-ha-app.objectName" -}}
{{ include "xrd-ha-app.app" . }}{{ if not (contains "{{" (.Values.haApp.name | default "")) }}-{{ .Release.Name }}{{ end }}
{{- end }}

{{- define "xrd-ha-app.selector" -}}
{{ dict "app.kubernetes.io/name" (include "xrd-ha-app.app" .) "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- end }}

{{- define "xrd-ha-app.labels" -}}
{{- $chart := dict
  "app.kubernetes.io/version" (.Chart.AppVersion | replace "+" "_")
  "app.kubernetes.io/managed-by" .Release.Service
  "helm.sh/chart" (print .Chart.Name "-" .Chart.Version | replace "+" "_") -}}
{{ merge (include "xrd-ha-app.selector" . | fromJson) (.Values.haApp.labels | default dict) (.Values.global.labels | default dict) $chart | toJson }}
{{- end }}

{{/* Takes the root and the object's annotations. */}}
{{- define "xrd-ha-app.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "xrd-ha-app.objectName" $root | quote }}
  namespace: {{ quote $root.Release.Namespace }}
  labels: {{ include "xrd-ha-app.labels" $root }}
  {{- with last . }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "xrd-ha-app.config" -}}
{{ tpl .Values.haApp.config . }}
{{- end }}

{{/* Refuses ports at which the router would reach nothing. */}}
{{- define "xrd-ha-app.check" -}}
{{- $config := include "xrd-ha-app.config" . | fromYaml }}
{{- with $config.Error }}{{ fail (printf "haApp.config is not a YAML map (%s); correct it" .) }}{{ end }}
{{- $port := ($config.global | default dict).port | default 50051 | int }}
{{- if ne $port (int .Values.haApp.service.targetPort) }}
  {{- fail (printf "haApp.config listens on port %d, which the Service would miss; set haApp.service.targetPort to it" $port) }}
{{- end }}
{{- if eq $port (int .Values.haApp.metricsPort) }}
  {{- fail (printf "telemetry and metrics both have port %d; change haApp.metricsPort" $port) }}
{{- end }}
{{- end }}
