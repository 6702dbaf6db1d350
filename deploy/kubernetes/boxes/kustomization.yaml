apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - boxes.yaml
configMapGenerator:
  # Its name stays the same, so running pods take up a change without a restart.
  - name: cameras
    files: [cameras/fracas-0.yaml, cameras/fracas-1.yaml]
    options: { disableNameSuffixHash: true }
  # Its name changes with it, so a new model rolls through the boxes.
  - name: model
    literals: [MODEL=default]
