apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - settings.yaml
configMapGenerator:
  - name: flags
    literals: [beta=on]
secretGenerator:
  - name: empty
