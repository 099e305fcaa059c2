# Has the labels of a router's pod.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-xrd
  labels: {app.kubernetes.io/name: xrd, app.kubernetes.io/instance: {{ .Release.Name }}}
