apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - settings.yaml
patchesStrategicMerge:
  - greeting.yaml
patchesJson6902:
  - path: operations.yaml
    target:
      kind: ConfigMap
      name: settings
