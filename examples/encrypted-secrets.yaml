# Mirror labelled Secrets as SOPS files, with the provider of https.yaml. The appliance puts
# a new age key into the empty Secret, if it may update it. Back that key up.
apiVersion: v1
kind: Secret
metadata:
  name: sops-age-key
---
apiVersion: configbutler.ai/v1alpha3
kind: GitTarget
metadata:
  name: shop-secrets
spec:
  providerRef: {name: team-repo}
  branch: main
  path: secrets/shop
  encryption:
    provider: sops
    secretRef: {name: sops-age-key}
    age:
      recipients: {extractFromSecret: true, generateWhenMissing: true}
---
apiVersion: configbutler.ai/v1alpha3
kind: WatchRule
metadata:
  name: shop-secrets
spec:
  gitTargetRef: {name: shop-secrets}
  rules:
    - resources: [secrets]
      objectSelector:
        matchLabels: {app: shop}
