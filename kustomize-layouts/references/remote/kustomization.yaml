apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - https://git.invalid/platform/bases//web?ref=v1
