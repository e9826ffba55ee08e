apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: cache
spec:
  interval: 10m
  chart:
    spec:
      chart: shop/chart
      sourceRef:
        kind: GitRepository
        name: shop
  values:
    size: 2Gi
