replicaCount: 1
image: {repository: ghcr.io/stefanprodan/podinfo, tag: ""}
resources: {requests: {cpu: 1m, memory: 16Mi}}
nodeSelector: {}
tolerations: []
# Adds the PersistentVolumeClaim RELEASE-data. No pod mounts it, because the sandbox binds no claims.
persistence: {enabled: false, size: 1Gi}
# Adds the Secret RELEASE, which stores this value under the key `secret`.
secret: ""
# Adds the Job RELEASE-hook, which Helm waits for before an install or upgrade.
hook: false
