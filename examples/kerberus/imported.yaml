# Imported from main.tf. Save this output, then preview the changes:
#   crossboot plan THIS_FILE --kubeconfig ~/.kube/config
# Resources that Terraform already installed are reported as Blocked until adopted.
---
# The Crossplane Helm release.
# Unlike the module, the stack enables metrics and sets requests and limits. install.values is
# merged over those; install.overrideAllValues replaces them.
apiVersion: aws.hops.ops.com.ai/v1alpha1
kind: CrossplaneStack
metadata:
  name: crossplane
spec:
  install:
    namespace: control-plane
    repository: https://charts.crossplane.io/stable
    chart: crossplane
    version: "2.2.1"
    values:
      replicas: 2
---
# The value was not copied: set AWS_CREDS_CREDENTIALS before you apply.
# For a fleet, write {secretsManager: ID} or {ssm: NAME} instead.
apiVersion: crossboot/v1alpha1
kind: SecretStack
metadata:
  name: aws-creds
spec:
  namespace: control-plane
  data:
    credentials:
      env: AWS_CREDS_CREDENTIALS
---
# From crossplane_providers.s3.
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-aws-s3
spec:
  package: xpkg.crossplane.io/crossplane-contrib/provider-aws-s3:v2.8.0
