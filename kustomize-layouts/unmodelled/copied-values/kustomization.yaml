apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - settings.yaml
replacements:
  - source: {kind: ConfigMap, name: settings}
    targets:
      - select: {kind: ConfigMap}
        fieldPaths: [data.greeting]
vars:
  - name: SETTINGS
    objref: {apiVersion: v1, kind: ConfigMap, name: settings}
