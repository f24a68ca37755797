# A SecretStack replaces External Secrets. Each value is the provider's JSON credentials.
apiVersion: crossboot/v1alpha1
kind: SecretStack
metadata: {name: logins}
spec:
  data:
    github: {secretsManager: crossplane/github}
    listmonk: {secretsManager: crossplane/listmonk}
    openpanel: {secretsManager: crossplane/openpanel}
    zitadel: {secretsManager: crossplane/zitadel}
---
apiVersion: crossplane.hops.ops.com.ai/v1alpha1
kind: GitHubProviderStack
metadata: {name: dev-1, namespace: platform}
spec: {clusterName: dev-1, githubOrg: acme, secretName: logins, secretKey: github}
---
apiVersion: crossplane.hops.ops.com.ai/v1alpha1
kind: ListmonkProviderStack
metadata: {name: dev-1, namespace: platform}
spec: {clusterName: dev-1, secretName: logins, secretKey: listmonk}
---
apiVersion: crossplane.hops.ops.com.ai/v1alpha1
kind: OpenPanelProviderStack
metadata: {name: dev-1, namespace: platform}
spec: {clusterName: dev-1, secretName: logins, secretKey: openpanel}
---
apiVersion: crossplane.hops.ops.com.ai/v1alpha1
kind: ZitadelProviderStack
metadata: {name: dev-1, namespace: platform}
spec: {clusterName: dev-1, secretName: logins, secretKey: zitadel}
