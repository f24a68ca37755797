# Registers a cluster whose managed resource exists on the hub and is not managed by crossboot.
apiVersion: deployments.plural.sh/v1alpha1
kind: PluralCrossplaneCluster
metadata:
  name: web
  namespace: team # The hub namespace that contains the Secrets and the ConfigMap below.
spec:
  crossplaneClusterRef:
    apiVersion: containerservice.azure.upbound.io/v1beta1
    kind: KubernetesCluster
    name: web
  consoleTokenSecretRef: {name: console, key: token}
  cluster:
    handle: web-eu
    tags: {env: prod}
    metadata: {cost: {centre: 7}}
    bindings:
      read: [{userEmail: reader@example.com}, {groupName: readers}]
      write: [{groupName: admins}]
  agent: # Helm values are merged in this order: ConfigMap, Secret, `values`.
    valuesConfigMapRef: {name: values, key: agent}
    valuesSecretRef: {name: values, key: agent}
    values: {replicaCount: 1}
