{{- $facts := include "lifeboat.facts" . | fromJson -}}
apiVersion: v1
kind: ServiceAccount
{{ include "lifeboat.metadata" (dict "root" .) }}
automountServiceAccountToken: {{ or (hasPrefix "kubernetes:" $facts.store) (not (empty $facts.bareMetalHosts)) }}

{{- /* Roles may be in a namespace that releases share, so their names have the release's. */}}
{{- $owner := print .Release.Namespace ":" (include "lifeboat.name" .) }}
{{- if and .Values.rbac.create (hasPrefix "kubernetes:" $facts.store) }}
{{- $store := base $facts.store }}
{{- $compute := print $store ".compute" (ternary "-dry-run" "" (eq .Values.dryRun true)) }}
{{- $held := list $compute (print $store ".audit") }}
{{- $written := append $held (print $compute "-keys") }}
{{- /* `records export` reads the terms of both roles. */}}
{{- $read := concat $written (list (print $store ".compute") (print $store ".provision")) | uniq }}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $maps := dict "apiGroups" (list "") "resources" (list "configmaps") }}
{{- /* Kubernetes cannot limit create to names, and the records' segments have random ones. */}}
{{- $rules := list
  (merge (dict "verbs" (list "get") "resourceNames" $read) $leases)
  (merge (dict "verbs" (list "watch") "resourceNames" $held) $leases)
  (merge (dict "verbs" (list "update") "resourceNames" $written) $leases)
  (merge (dict "verbs" (list "create")) $leases)
  (merge (dict "verbs" (list "update") "resourceNames" $held) $maps)
  (merge (dict "verbs" (list "get" "list" "create" "delete")) $maps) }}
{{- include "lifeboat.grant" (dict "root" . "name" (print $owner ":store") "namespace" (base (dir $facts.store)) "rules" $rules) }}
{{- end }}

{{- if and .Values.rbac.create .Values.rbac.bareMetalHosts }}
{{- range $namespace, $names := $facts.bareMetalHosts }}
{{- $rule := dict "apiGroups" (list "metal3.io") "resources" (list "baremetalhosts") "verbs" (list "get" "patch") "resourceNames" $names }}
{{- include "lifeboat.grant" (dict "root" $ "name" (print $owner ":fence") "namespace" $namespace "rules" (list $rule)) }}
{{- end }}
{{- end }}
