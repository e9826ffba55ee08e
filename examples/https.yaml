# A whole set-up: mirror three types into apps/shop, over HTTPS with a token.
apiVersion: v1
kind: Secret
metadata:
  name: git-creds
type: kubernetes.io/basic-auth
stringData:
  username: shop-bot
  password: replace-with-a-token-that-may-push
---
apiVersion: configbutler.ai/v1alpha3
kind: GitProvider
metadata:
  name: team-repo
spec:
  url: https://git.example.com/team-a/config.git
  secretRef: {name: git-creds}
---
apiVersion: configbutler.ai/v1alpha3
kind: GitTarget
metadata:
  name: shop
spec:
  providerRef: {name: team-repo}
  branch: main
  path: apps/shop
---
apiVersion: configbutler.ai/v1alpha3
kind: WatchRule
metadata:
  name: shop
spec:
  gitTargetRef: {name: shop}
  rules:
    - resources: [deployments, services, configmaps]
