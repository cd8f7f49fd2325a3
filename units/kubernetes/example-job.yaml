# Six pods whose limits may add up to more than the node has. The label makes each wait for room.
apiVersion: batch/v1
kind: Job
metadata:
  name: convert
spec:
  completions: 6
  parallelism: 6
  backoffLimit: 0
  template:
    metadata:
      labels:
        memgov.io/admit: "yes"
    spec:
      restartPolicy: Never
      containers:
        - name: convert
          image: docker.io/library/busybox:1
          command: [sh, -c, "dd if=/dev/zero bs=250M count=1 iflag=fullblock | (sleep 20; cat >/dev/null)"]
          resources:
            requests:
              memory: 32Mi
            limits:
              memory: 300Mi
