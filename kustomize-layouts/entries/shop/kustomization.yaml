apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
resources:
  - web.yaml
  - workers.yaml
images:
  - name: registry.example/web
    newTag: 1.4.0 # released on Tuesdays
  - name: registry.example/worker
    newTag: 2.0.1
replicas:
  - name: web
    count: 3
