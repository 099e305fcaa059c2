{{/* Refuses, all at once, what would be unsafe or could not start. */}}
{{- define "lifeboat.check" -}}
{{- $c := include "lifeboat.config" . | lower | fromYaml }}
{{- $facts := include "lifeboat.facts" . | fromJson }}
{{- $v := .Values }}
{{- $problems := list }}

{{- if not $v.image.repository }}
  {{- $problems = append $problems "image.repository is empty; push the image `lifeboat` to your registry, and name it there" }}
{{- end }}
{{- if not $v.cloudsSecret }}
  {{- $problems = append $problems "cloudsSecret is empty; run `kubectl create secret generic NAME --from-file=clouds.yaml`, and name it there" }}
{{- end }}
{{- if not (hasKey $c "compute") }}
  {{- $problems = append $problems "config has no compute section, which is the role that this chart runs; add one" }}
{{- end }}
{{- if hasKey $c "router" }}
  {{- $problems = append $problems "config has a router section, which must run once, beside its router; use the chart xrd-ha-app" }}
{{- end }}
{{- if hasKey $c "provision" }}
  {{- $problems = append $problems "config has a provision section, which needs another image and more rights; start from deploy/metal3" }}
{{- end }}
{{- if not (hasPrefix "/run/lifeboat/" (toString $c.socket)) }}
  {{- $problems = append $problems "socket in config is not in /run/lifeboat, where alone the pod can make it; remove the key" }}
{{- end }}
{{- if ($c.replicas | default dict).advertise }}
  {{- $problems = append $problems "replicas.advertise in config would give every pod one address; remove it" }}
{{- end }}

{{- if hasPrefix "file:" $facts.store }}
  {{- if gt (int $v.replicas) 1 }}
    {{- $problems = append $problems "replicas on a file:// store elect no leader, so each would fence and move by itself; remove store from config, or set replicas to 1" }}
  {{- end }}
  {{- if not (and $v.storeClaim (eq $facts.store "file:///var/lib/lifeboat")) }}
    {{- $problems = append $problems "a file:// store would be lost with its pod; remove store from config, or use file:///var/lib/lifeboat and name a PersistentVolumeClaim in storeClaim" }}
  {{- end }}
{{- else if not (regexMatch `^(etcd://.+|kubernetes://[-a-z0-9]+/[-a-z0-9]+)$` $facts.store) }}
  {{- $problems = append $problems "store in config is not file://, etcd:// or kubernetes://NAMESPACE/NAME; correct or remove it" }}
{{- else if $v.storeClaim }}
  {{- $problems = append $problems "storeClaim is set, but the store is not a file; remove it, or add `store: file:///var/lib/lifeboat` to config" }}
{{- end }}

{{- /* A roll would run old and new pods together. */}}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace (include "lifeboat.name" .) }}
  {{- $old := dig "metadata" "annotations" "lifeboat/store" $facts.store . }}
  {{- if and (ne $old $facts.store) (or .spec.replicas (dig "status" "replicas" 0 .)) }}
    {{- $problems = append $problems (printf "the store changes from %s, and leaders on two stores know nothing of each other; export the records, upgrade with replicas=0 and the old store, import them, and then change it" $old) }}
  {{- end }}
{{- end }}

{{- if and $facts.bareMetalHosts $v.rbac.create (not $v.rbac.bareMetalHosts) }}
  {{- $problems = append $problems "config fences through BareMetalHosts, which the pod may not touch; set rbac.bareMetalHosts to true" }}
{{- end }}

{{- $json := toJson (omit $c "fencing") }}
{{- range $c.fencing }}{{ $json = print $json (toJson .) }}{{ end }}
{{- range regexFindAll `"(token|secret|[a-z_]*passw(or)?d|community|[a-z_]*_kg)":("[^"]|[^"])` $json -1 | uniq }}
  {{- $problems = append $problems (printf "config holds a secret under %s, and is stored in a ConfigMap; put it in a Secret, list that under secrets, and name the file /secrets/SECRET/KEY, as with password_file" (splitList `"` . | rest | first)) }}
{{- end }}
{{- /* For many receivers, the path or query is the key. */}}
{{- if regexMatch `"url":"[^"]` (toJson $c.webhooks) }}
  {{- $problems = append $problems "config holds a webhook's url, which is often its key, and is stored in a ConfigMap; put it in a Secret, list that under secrets, and use url_file: /secrets/SECRET/KEY" }}
{{- end }}
{{- if regexMatch `"[a-z]+://[^"/@]*:[^"/@]+@` $json }}
  {{- $problems = append $problems "config holds a URL with a password, and is stored in a ConfigMap; use password_file or url_file" }}
{{- end }}
{{- range regexFindAll `"(password|token|secret|url|ca|client_ca|cert|key|previous_key)_file":"[^"]+` $json -1 | uniq }}
  {{- $path := splitList `"` . | last }}
  {{- if not (or (and (eq (dir (dir $path)) "/secrets") (has (base (dir $path)) $v.secrets)) (regexMatch `^/(etc/openstack|etc/ssl|var/run/secrets)/` $path)) }}
    {{- $problems = append $problems (printf "config names the file %s, which the pod would not have; list its Secret under secrets, and write /secrets/SECRET/KEY" $path) }}
  {{- end }}
{{- end }}

{{- with uniq $problems }}{{ fail (printf "\n- %s" (join "\n- " .)) }}{{ end }}
{{- end }}
