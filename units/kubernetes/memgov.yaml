# memgov as one agent on each node. See docs/containers.md.
apiVersion: v1
kind: Namespace
metadata:
  name: memgov
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: memgov-policy
  namespace: memgov
data:
  50-node.conf: |
    # A Kubernetes node. Each pod is a group already. See docs/containers.md.

    [Governor]
    MetricsListen=0.0.0.0:9477

    [Pool job]
    Max=400%

    # The node's gate closes well before the kubelet's default eviction at 100Mi free.
    [Group builtin-root]
    ThrottleAt=600M free
    ResumeAt=1G free

    # Pods that asked for their memory get more turns than those that did not.
    [Group guaranteed]
    Match=kubepods.slice/kubepods-pod*.slice kubepods/pod*
    Weight=4

    [Group burstable]
    Match=kubepods.slice/kubepods-burstable.slice/*.slice kubepods/burstable/pod*
    Weight=2
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: memgov
  namespace: memgov
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: memgov
  template:
    metadata:
      labels:
        app.kubernetes.io/name: memgov
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9477"
    spec:
      # To learn each caller's cgroup from its process.
      hostPID: true
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: memgovd
          # Build this from units/Containerfile, and name your own registry here.
          image: localhost/memgov:0.1.0
          args: [--config, /etc/memgov.conf.d, --reload-on-change]
          securityContext:
            # Only a privileged container gets the node's cgroup namespace, and may load BPF.
            privileged: true
            readOnlyRootFilesystem: true
          ports:
            - name: metrics
              containerPort: 9477
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          livenessProbe:
            exec:
              command: [memgovctl, plan]
            periodSeconds: 30
            timeoutSeconds: 30
          volumeMounts:
            - name: runtime
              mountPath: /run/memgov
            - name: state
              mountPath: /var/lib/memgov
            - name: policy
              mountPath: /etc/memgov.conf.d
              readOnly: true
      volumes:
        - name: runtime
          hostPath:
            path: /run/memgov
            type: DirectoryOrCreate
        - name: state
          hostPath:
            path: /var/lib/memgov
            type: DirectoryOrCreate
        - name: policy
          configMap:
            name: memgov-policy
