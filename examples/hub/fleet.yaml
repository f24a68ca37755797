# A hub creates child clusters from claims. Each child then gets a profile like any other cluster.
apiVersion: crossboot/v1alpha1
kind: Fleet
metadata: {name: acme}
spec:
  accounts: ["111122223333"]
  regions: [eu-west-1]
  profiles:
    - name: children
      match: {hubs: [hub], namespaces: [teams]} # The namespace of the claim.
      stacks: [console.yaml, children/]
    - name: hub
      match: {accounts: ["111122223333"], names: [hub]}
      hub: true
      stacks: [console.yaml, hub/]
