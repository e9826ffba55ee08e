size: 1Gi
