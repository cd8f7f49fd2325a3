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
    # A Kubernetes node. See docs/containers.md.

    [Governor]
    # The kubelet decides which pod leaves a full node.
    Guard=no

    [Pool job]
    Max=400%

    # By default the kubelet evicts at 100Mi free, of the node or of its share for pods, and it counts
    # active page cache as used. These two count as it does, and stop short of it.
    [Group builtin-root]
    CountActiveCache=yes
    ThrottleAt=600M free
    ResumeAt=1G free

    # With a cgroupRoot, as in kind, the pods are in kubelet.slice/kubelet-kubepods.slice.
    [Group all-pods]
    Match=**/*kubepods.slice **/kubepods
    CountActiveCache=yes
    ThrottleAt=200M free
    ResumeAt=300M free

    # Each pod is a group. Those that asked for their memory get more turns than those that did not.
    [Group guaranteed]
    Match=**/*kubepods-pod*.slice **/kubepods/pod*
    Weight=4

    [Group burstable]
    Match=**/*kubepods-burstable-pod*.slice **/kubepods/burstable/pod*
    Weight=2

    [Group besteffort]
    Match=**/*kubepods-besteffort-pod*.slice **/kubepods/besteffort/pod*
  60-metrics.conf: |
    # Inside the agent's pod, this is the pod's address and not the node's.
    [Governor]
    MetricsListen=0.0.0.0:9477
---
# The metrics name every pod, and some networks let anybody reach a pod's address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: memgov
  namespace: memgov
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: memgov
  ingress:
    - from:
        - namespaceSelector: {}
      ports:
        - port: metrics
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: memgov
  namespace: memgov
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: memgov
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: memgov
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: memgov
subjects:
  - kind: ServiceAccount
    name: memgov
    namespace: memgov
---
# Managed clusters refuse system-node-critical in a namespace that has no quota for it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: memgov
  namespace: memgov
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical]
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
      serviceAccountName: memgov
      # With any other class, the kubelet makes it the first that the OOM killer chooses.
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: memgovd
          image: localhost/memgov:0.2.0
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
        # Tells memgovd each pod's name, labels and probes.
        - name: pods
          image: localhost/memgov:0.2.0
          command:
            - sh
            - -c
            - |
              trap exit TERM
              account=/var/run/secrets/kubernetes.io/serviceaccount
              host=$KUBERNETES_SERVICE_HOST
              case $host in *:*) host="[$host]" ;; esac
              # Version 0 is served from the API server's cache, with no wait for etcd.
              query="watch=1&resourceVersion=0&timeoutSeconds=600&fieldSelector=spec.nodeName=$NODE"
              while :; do
                # A watch that fails is retried every 5 s, and one that has run its time at once.
                sleep 5 &
                { printf 'Authorization: Bearer '; cat $account/token; } |
                  curl --silent --show-error --no-buffer --max-time 660 --header @- \
                    --cacert $account/ca.crt "https://$host:$KUBERNETES_SERVICE_PORT/api/v1/pods?$query" |
                  memgovctl follow-pods &
                wait
              done
          env:
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 10m
              memory: 16Mi
          volumeMounts:
            - name: pods
              mountPath: /run/memgov/pods
      volumes:
        - name: pods
          hostPath:
            path: /run/memgov/pods
            type: DirectoryOrCreate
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
