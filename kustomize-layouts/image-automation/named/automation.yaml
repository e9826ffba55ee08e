apiVersion: image.toolkit.fluxcd.io/v1
kind: ImageUpdateAutomation
metadata:
  name: shop
spec:
  interval: 30m
  sourceRef:
    kind: GitRepository
    name: shop
  update:
    path: ./named
