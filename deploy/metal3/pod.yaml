# Ironic beside Lifeboat's provision role, which takes the place of Metal3's static IP manager,
# image downloader, dnsmasq and httpd. Set the images, the address and the interface, then:
#
#   kubectl apply -f pod.yaml
#
# Ironic's database, TLS and logins are left to you. Without them its API is open to the network.
apiVersion: v1
kind: Namespace
metadata:
  name: metal3
  # For the host's network and NET_ADMIN.
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: lifeboat, namespace: metal3}
data:
  lifeboat.yaml: |
    store: kubernetes://metal3/lifeboat
    # Only the kubelet reaches this. For Prometheus, write ":9750".
    metrics: 127.0.0.1:9750
    provision:
      address: 172.22.0.3/24
      interface: eth1
      http: {port: 6180}
      dhcp: {range: "172.22.0.10,172.22.0.100"}
      images: [{url: "https://tarballs.opendev.org/openstack/ironic-python-agent/dib/ipa-centos9-master.tar.gz"}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: lifeboat, namespace: metal3}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lifeboat, namespace: metal3}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [lifeboat.provision, lifeboat.provision-namesake, lifeboat.audit]
    verbs: [get, watch, update]
  # For `lifeboat records export`.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [lifeboat.compute], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [lifeboat.provision, lifeboat.audit], verbs: [update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lifeboat, namespace: metal3}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lifeboat}
subjects: [{kind: ServiceAccount, name: lifeboat, namespace: metal3}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ironic, namespace: metal3}
spec:
  # Kubernetes starts a second pod while the first may still run on a node that is cut off.
  # The lease is what keeps the two from holding the address together.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: ironic}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ironic}
    spec:
      serviceAccountName: lifeboat
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # Give this label to the nodes on the provisioning network.
      nodeSelector: {lifeboat/provisioning: "true"}
      # With the lease, the default of five minutes protects nothing.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
      # Ironic's user, since both write to /shared.
      securityContext: {runAsNonRoot: true, runAsUser: 997, runAsGroup: 994, fsGroup: 994, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: lifeboat
          image: registry.example.org/lifeboat-provision:0.1.0
          args: [run, -c, /etc/lifeboat/lifeboat.yaml]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW, NET_BIND_SERVICE]}
          startupProbe: {httpGet: {host: 127.0.0.1, path: /healthz, port: 9750}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {host: 127.0.0.1, path: /healthz, port: 9750}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {host: 127.0.0.1, path: /readyz, port: 9750}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/lifeboat, readOnly: true}
            - {name: shared, mountPath: /shared}
            - {name: state, mountPath: /var/lib/lifeboat}
        - name: ironic
          image: quay.io/metal3-io/ironic
          command: [/bin/runironic]
          env:
            # It waits until Lifeboat has put this address on the node.
            - {name: PROVISIONING_IP, value: 172.22.0.3}
            - {name: HTTP_PORT, value: "6180"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: shared, mountPath: /shared}
      volumes:
        - {name: config, configMap: {name: lifeboat}}
        - {name: shared, emptyDir: {}}
        - {name: state, emptyDir: {}}
