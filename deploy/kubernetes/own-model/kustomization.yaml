# The model travels in an image of its own, as /model.onnx. A new tag rolls through the boxes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: model
    behavior: replace
    literals: [MODEL=/models/model.onnx]
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: { name: fracas }
      spec:
        template:
          spec:
            initContainers:
              - name: model
                image: fracas-model:1
                command: [cp, /model.onnx, /models/]
                volumeMounts: [{ name: models, mountPath: /models }]
            containers:
              - name: fracas
                volumeMounts: [{ name: models, mountPath: /models, readOnly: true }]
            volumes: [{ name: models, emptyDir: {} }]
