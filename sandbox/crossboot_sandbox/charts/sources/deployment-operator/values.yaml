# Like the real chart, this chart renders even if consoleUrl, clusterId and secrets are not set.
consoleUrl: ""
clusterId: test
secrets: {deployToken: REPLACE_ME}
global: {registry: ""}
image: {tag: ""}
replicaCount: 1
resources:
  requests: {cpu: 100m, memory: 500Mi, ephemeral-storage: 1Gi}
agentk:
  resources:
    requests: {cpu: 100m, memory: 100Mi}
podLabels: {}
podAnnotations: {}
imagePullSecrets: []
nodeSelector: {}
tolerations: []
affinity: {}
