apiVersion: v1
kind: Namespace
metadata: {name: git}
---
apiVersion: v1
kind: Service
metadata: {name: git, namespace: git}
spec:
  selector: {app: git}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: git, namespace: git}
spec:
  selector:
    matchLabels: {app: git}
  template:
    metadata:
      labels: {app: git}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: git
          image: gitops-reverser-demo-git:1
          imagePullPolicy: Never
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 2
