apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: root
spec:
  project: default
  source:
    repoURL: https://git.invalid/platform/apps
    path: apps
    targetRevision: main
  destination:
    name: in-cluster
    namespace: argocd
