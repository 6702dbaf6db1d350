apiVersion: v1
kind: Namespace
metadata:
  name: fracas
  labels:
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: nvidia
handler: nvidia
