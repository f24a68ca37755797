apiVersion: aws.hops.ops.com.ai/v1alpha1
kind: CrossplaneStack
metadata: {name: crossplane}
spec:
  nodePool: {enabled: true} # Dedicated Spot nodes. Requires Auto Mode or Karpenter.
---
apiVersion: crossplane.hops.ops.com.ai/v1alpha1
kind: FunctionsStack
metadata: {name: functions}
