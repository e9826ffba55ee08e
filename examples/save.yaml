# Commit your pending changes now, under your own message: kubectl create -f save.yaml
apiVersion: configbutler.ai/v1alpha3
kind: CommitRequest
metadata:
  generateName: save-
spec:
  gitTargetRef: {name: shop}
  message: Raise the cart limit for the sale
