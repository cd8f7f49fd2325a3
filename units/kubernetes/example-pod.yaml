# A governed pod: four jobs of 60 MiB take turns under its limit. Any image with memgovctl will do.
apiVersion: v1
kind: Pod
metadata:
  name: governed
  namespace: memgov
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  containers:
    - name: jobs
      image: localhost/memgov:0.2.0
      command:
        - sh
        - -c
        - |
          for job in 1 2 3 4; do
            memgovctl run --memory 64M -- sh -c 'dd if=/dev/zero of=/dev/null bs=60M count=20 && echo finished' &
          done
          wait
      resources:
        limits:
          memory: 160Mi
      volumeMounts:
        - name: memgov
          mountPath: /run/memgov/public
          readOnly: true
  volumes:
    - name: memgov
      hostPath:
        path: /run/memgov/public
        type: DirectoryOrCreate
