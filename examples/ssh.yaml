# A provider for SSH, in place of the one in https.yaml. Make its Secret first:
#   kubectl create secret generic git-creds --type kubernetes.io/ssh-auth \
#     --from-file ssh-privatekey=deploy-key --from-file known_hosts
apiVersion: configbutler.ai/v1alpha3
kind: GitProvider
metadata:
  name: team-repo
spec:
  url: git@git.example.com:team-a/config.git
  secretRef: {name: git-creds}
  allowedBranches: [main, "live/*"]
