apiVersion: v2
name: platform
description: What a cluster needs once for GitOps Reverser, which is the CRDs, their roles and optionally the audit relay.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
