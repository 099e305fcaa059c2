{{/*
lifeboat.yaml stays text: as a map, Helm would drop an empty `kdump:` and make the plug 010 an 8.
What the chart adds comes last, so that Lifeboat's line numbers are the user's.
*/}}
{{- define "lifeboat.config" -}}
{{- if not (kindIs "string" .Values.config) }}
  {{- fail "config is a map, but must be the text of lifeboat.yaml; write `config: |`, or use --set-file config=lifeboat.yaml" }}
{{- end }}
{{- $text := required "config is empty; give the text of lifeboat.yaml, as with --set-file config=lifeboat.yaml" .Values.config }}
{{- $given := lower $text | fromYaml }}
{{- with $given.Error }}{{ fail (printf "config is not a YAML map (%s); correct it" .) }}{{ end }}
{{- $store := printf "kubernetes://%s/%s" .Release.Namespace (include "lifeboat.name" .) }}
{{- range $key, $value := dict "store" $store "socket" "/run/lifeboat/lifeboat.sock" "metrics" ":9750" }}
  {{- if not (hasKey $given $key) }}
    {{- $text = printf "%s\n%s: %q\n" (trimSuffix "\n" $text) $key $value }}
    {{- if not (hasKey (lower $text | fromYaml) $key) }}
      {{- fail (printf "%s cannot be added to config; start its top-level keys at the margin, with no braces around them and no --- or ... after them" $key) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $text }}
{{- end }}

{{/* What the templates need to know of the config, as JSON. Lifeboat takes keys in any letter case. */}}
{{- define "lifeboat.facts" -}}
{{- $c := include "lifeboat.config" . | lower | fromYaml }}
{{- $store := $c.store | default "" | toString | trim | trimSuffix "/" }}
{{- $ports := dict "metrics" (include "lifeboat.port" (list "metrics" $c.metrics)) }}
{{- if not (hasPrefix "file:" $store) }}
  {{- $_ := set $ports "replicas" (include "lifeboat.port" (list "replicas.listen" (dig "listen" ":9751" ($c.replicas | default dict)))) }}
{{- end }}
{{- with ($c.api | default dict).listen }}{{ $_ := set $ports "api" (include "lifeboat.port" (list "api.listen" .)) }}{{ end }}

{{- /* BareMetalHosts by namespace. One with an address or token of its own does not use the pod's account. */}}
{{- $hosts := dict }}
{{- range $levels := $c.fencing }}
  {{- range $level := ternary $levels (list $levels) (kindIs "slice" $levels) }}
    {{- range $device := ternary $level (list $level) (kindIs "slice" $level) }}
      {{- if kindIs "map" $device }}
        {{- $d := merge (dict) $device ($c.fence_defaults | default dict) }}
        {{- if and (eq (toString $d.agent) "bmh") $d.namespace $d.name (not $d.address) (not $d.token_file) }}
          {{- $_ := set $hosts (toString $d.namespace) (append (get $hosts (toString $d.namespace) | default list) (toString $d.name)) }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- dict "store" $store "ports" $ports "bareMetalHosts" $hosts | toJson }}
{{- end }}

{{/* Takes a key's name and its value. */}}
{{- define "lifeboat.port" -}}
{{- $address := last . | default "" | toString | trim }}
{{- if not (regexMatch `^(0\.0\.0\.0|\[::\])?:[0-9]+$` $address) }}
  {{- fail (printf "%s in config is %q, which nothing outside the pod could reach; write \":PORT\", or remove it" (first .) $address) }}
{{- end }}
{{- splitList ":" $address | last }}
{{- end }}
