# Without these SecretStacks, crossboot waits until the two Secrets exist.
apiVersion: crossboot/v1alpha1
kind: SecretStack
metadata: {name: aws-creds}
spec:
  data:
    accessKeyID: {secretsManager: shop/reader, key: id}
    secretAccessKey: {secretsManager: shop/reader, key: secret}
---
apiVersion: crossboot/v1alpha1
kind: SecretStack
metadata: {name: dynatrace}
spec:
  namespace: dynatrace
  data: {apiToken: {ssm: /dynatrace/api-token}}
