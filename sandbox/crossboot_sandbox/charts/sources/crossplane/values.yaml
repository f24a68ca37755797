# Like the real chart, this chart has no values schema, so Helm ignores a misspelled key.
replicas: 1
deploymentStrategy: RollingUpdate
leaderElection: true
image: {repository: xpkg.crossplane.io/crossplane/crossplane, tag: "", pullPolicy: IfNotPresent}
imagePullSecrets: []
args: []
customLabels: {}
customAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
resourcesCrossplane:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {cpu: 500m, memory: 1024Mi}
resourcesRBACManager:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {cpu: 100m, memory: 512Mi}
rbacManager:
  replicas: 1
  args: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
provider: {packages: [], defaultActivations: ["*"]}
function: {packages: []}
configuration: {packages: []}
metrics: {enabled: false}
webhooks: {enabled: true}
extraObjects: []
