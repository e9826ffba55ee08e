apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
commonLabels:
  team: shop
labels:
  - pairs:
      tier: front
commonAnnotations:
  owner: shop@example.com
resources:
  - settings.yaml
