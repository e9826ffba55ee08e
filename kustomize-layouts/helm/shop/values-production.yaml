size: 8Gi
