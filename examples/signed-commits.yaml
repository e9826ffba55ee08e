# A provider that signs its commits, in place of the one in https.yaml. The appliance
# fills the empty Secret, if it may update it, and shows the key in status.signingPublicKey.
apiVersion: v1
kind: Secret
metadata:
  name: signing-key
---
apiVersion: configbutler.ai/v1alpha3
kind: GitProvider
metadata:
  name: team-repo
spec:
  url: https://git.example.com/team-a/config.git
  secretRef: {name: git-creds}
  commit:
    committer: {name: Shop bot, email: shop-bot@example.com}
    signing:
      secretRef: {name: signing-key}
      generateWhenMissing: true
