# Without --hub, a claim installs its namespaces and apps on the target cluster.
apiVersion: devopstoolkitseries.com/v1alpha1
kind: ClusterClaim
metadata: {name: shop}
spec:
  id: shop
  compositionSelector:
    matchLabels: {provider: aws, cluster: eks}
  parameters:
    nodeSize: medium
    namespaces: [shop]
    creds:
      name: aws-creds
      keys: [accessKeyID, secretAccessKey]
    apps:
      crossplane: {enabled: true}
      traefik: {enabled: true}
      dapr: {enabled: true}
      argocd:
        enabled: true
        host: cd.acme.example
        repoURL: https://git.acme.example/shop/deploy
        sourcePath: apps
      dynatrace:
        enabled: true
        apiUrl: https://acme.dynatrace.example/api
      externalSecrets:
        enabled: true
        store: true
        secrets:
          - {fromSecret: shop/database, toSecret: database, toNamespace: shop}
