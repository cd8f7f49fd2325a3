# kubectl apply -k units/kubernetes. See docs/containers.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - memgov.yaml
images:
  # Build it from units/Containerfile, push it, and give its name here.
  - name: localhost/memgov
    newName: localhost/memgov
    newTag: 0.2.0
