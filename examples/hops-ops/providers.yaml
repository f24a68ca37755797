apiVersion: crossplane.hops.ops.com.ai/v1alpha1
kind: AWSProviderStack
metadata: {name: dev-1, namespace: platform}
spec:
  clusterName: dev-1
  nodePool: {enabled: true}
  aws:
    policyArns: [arn:aws:iam::aws:policy/AmazonS3FullAccess] # Not a hops-ops field.
  providers:
    s3:
      runtimeConfig: {requestsMemory: 512Mi}
---
apiVersion: crossplane.hops.ops.com.ai/v1alpha1
kind: HelmProviderStack
metadata: {name: dev-1, namespace: platform}
spec:
  clusterName: dev-1
  aws:
    enabled: true
    ecrRepositoryArns: ["arn:aws:ecr:${cluster.region}:${cluster.account}:repository/charts/*"]
---
apiVersion: crossplane.hops.ops.com.ai/v1alpha1
kind: KubernetesProviderStack
metadata: {name: dev-1, namespace: platform}
spec:
  clusterName: dev-1
