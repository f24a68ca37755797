# AWS, Azure and GCP providers for any cluster. Every stack inherits Crossplane's namespace.
apiVersion: aws.hops.ops.com.ai/v1alpha1
kind: CrossplaneStack
metadata: {name: crossplane}
spec:
  install: {namespace: upbound-system}
---
apiVersion: crossboot/v1alpha1
kind: AzureProviderStack
metadata: {name: azure}
spec:
  providers: {storage: {}}
  credentials: {source: OIDCTokenFile} # Workload identity.
  clientID: 0c11e270-0000-4000-8000-000000000001
  subscriptionID: 05ab5c21-0000-4000-8000-000000000002
  tenantID: 07e2a270-0000-4000-8000-000000000003
---
apiVersion: crossboot/v1alpha1
kind: GCPProviderStack
metadata: {name: gcp}
spec:
  providers: {storage: {}}
  projectID: acme-platform
  credentials:
    source: Secret
    secretRef: {name: gcp-creds}
---
apiVersion: crossplane.hops.ops.com.ai/v1alpha1
kind: AWSProviderStack
metadata: {name: aws}
spec:
  providers: {s3: {}}
  secretName: aws-creds
