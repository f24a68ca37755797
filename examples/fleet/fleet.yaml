apiVersion: crossboot/v1alpha1
kind: Fleet
metadata: {name: acme}
spec:
  accounts: ["111122223333", "444455556666"]
  regions: [eu-west-1, us-east-1]
  profiles: # A cluster gets the first profile that matches it.
    - name: production
      match: {accounts: ["444455556666"], tags: {env: prod}}
      stacks: [base/, production/] # A repeated document is merged over the earlier one.
    - name: development
      match: {accounts: ["111122223333"]}
      stacks: [base/]
  rollout:
    waves:
      - {name: development, profiles: [development]}
      - {name: production, profiles: [production]}
    soak: 30m
