{{- $resources := .Values.resourcesRBACManager }}
{{- $startArgs := list "rbac" "start" "--provider-clusterrole=crossplane:allowed-provider-permissions" }}
{{- $startArgs = concat $startArgs (.Values.rbacManager.args | default list) }}
{{ include "deployment" (list . "crossplane-rbac-manager" .Values.rbacManager) }}
      serviceAccountName: rbac-manager
      initContainers:
        {{- include "container" (list . "crossplane-init" (list "rbac" "init") $resources) | nindent 8 }}
      containers:
        {{- include "container" (list . "crossplane" $startArgs $resources) | nindent 8 }}
            - {name: LEADER_ELECTION, value: "true"}
