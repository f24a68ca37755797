# Crossplane installs the Azure family as a dependency. That package defines ProviderConfig.
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata: {name: provider-azure-network}
spec: {package: "xpkg.crossplane.io/crossplane-contrib/provider-azure-network:v2.7.0"}
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata: {name: provider-azure-storage}
spec: {package: "xpkg.crossplane.io/crossplane-contrib/provider-azure-storage:v2.7.0"}
