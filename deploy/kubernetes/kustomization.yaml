# See docs/kubernetes.md. No pod has been run from these files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fracas
resources:
  - cluster.yaml
  - boxes
  - console

# A new tag rolls through the boxes one at a time.
images:
  - name: fracas
    newTag: current

# One for each file in boxes/cameras.
replicas:
  - name: fracas
    count: 2

# For a model of your own.
# components: [own-model]
