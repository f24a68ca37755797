apiVersion: crossboot/v1alpha1
kind: ChartStack
metadata: {name: broker}
spec:
  namespace: messaging
  chart: oci://registry.acme.example/charts/broker:9.2.1
  values: {auth: {username: shop}}
  valuesFrom:
    - {targetPath: auth.password, secretsManager: shop/broker, key: password}
---
apiVersion: crossboot/v1alpha1
kind: ChartStack
metadata: {name: workers}
spec:
  namespace: shop
  chart: oci://registry.acme.example/charts/workers:1.3.5
  dependsOn: [{kind: ChartStack, name: broker}]
---
apiVersion: crossboot/v1alpha1
kind: ObjectPolicy
metadata: {name: queues}
spec:
  target: {group: messaging.example, kind: Queue}
  ignoreDifferences: [/spec/partitions]
  healthCheck:
    current: status.state == 'Running'
    failed: status.state == 'Error'
  prune: false
