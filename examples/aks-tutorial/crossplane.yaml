# Replaces the tutorial's `helm install`. The other files are manifests, applied in dependency order.
apiVersion: aws.hops.ops.com.ai/v1alpha1
kind: CrossplaneStack
metadata: {name: crossplane}
spec:
  install: {namespace: upbound-system}
