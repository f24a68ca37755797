{{- range $account, $role := dict "crossplane" "crossplane" "rbac-manager" "crossplane-rbac-manager" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    app: crossplane
    {{- include "labels" $ | nindent 4 }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . }}
  {{- end }}
{{- end }}
---
{{ include "rbacHeader" (list $ "ClusterRoleBinding" $role) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects: [{kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}]
{{- end }}
---
{{ include "rbacHeader" (list $ "ClusterRoleBinding" "crossplane-admin") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: crossplane-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "crossplane:masters"}]

{{- /* Kubernetes populates the rules of these aggregated ClusterRoles. */}}
{{- range $target, $name := dict
  "crossplane" "crossplane"
  "admin" "crossplane-admin"
  "edit" "crossplane-edit"
  "view" "crossplane-view"
  "browse" "crossplane-browse"
  "allowed-provider-permissions" "crossplane:allowed-provider-permissions"
}}
---
{{ include "rbacHeader" (list $ "ClusterRole" $name) }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.crossplane.io/aggregate-to-{{ $target }}: "true"}
{{- end }}
---
{{ include "rbacHeader" (list $ "ClusterRole" "crossplane:system:aggregate-to-crossplane") }}
    crossplane.io/scope: system
    rbac.crossplane.io/aggregate-to-crossplane: "true"
rules:
  - {apiGroups: [""], resources: [events], verbs: [create, update, patch, delete]}
  - {apiGroups: [""], resources: [secrets, serviceaccounts, services], verbs: ["*"]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions, customresourcedefinitions/status]
    verbs: ["*"]
  - apiGroups: [apiextensions.crossplane.io, ops.crossplane.io, pkg.crossplane.io, protection.crossplane.io]
    resources: ["*"]
    verbs: ["*"]
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, update, patch, delete]}
  - apiGroups: ["", coordination.k8s.io]
    resources: [configmaps, leases]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [get, list, watch, create, update, patch, delete]
---
{{ include "rbacHeader" (list $ "ClusterRole" "crossplane-rbac-manager") }}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create, update, patch, delete]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [apiextensions.crossplane.io], resources: [compositeresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [pkg.crossplane.io], resources: [providerrevisions], verbs: [get, list, watch]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, roles]
    verbs: [get, list, watch, create, update, patch, escalate, bind]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], verbs: ["*"]}
  - apiGroups: ["", coordination.k8s.io]
    resources: [configmaps, leases]
    verbs: [get, list, watch, create, update, patch, delete]
{{- $readVerbs := list "get" "list" "watch" }}
{{- range $role, $verbs := dict "admin" (list "*") "edit" (list "*") "view" $readVerbs "browse" $readVerbs }}
---
{{ include "rbacHeader" (list $ "ClusterRole" (printf "crossplane:aggregate-to-%s" $role)) }}
    rbac.crossplane.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [""], resources: [events, namespaces], verbs: {{ toJson $readVerbs }}}
  - {apiGroups: [apiextensions.crossplane.io], resources: ["*"], verbs: {{ toJson $verbs }}}
  {{- if ne $role "browse" }}
  - apiGroups: [pkg.crossplane.io, protection.crossplane.io, ops.crossplane.io]
    resources: ["*"]
    verbs: {{ toJson $verbs }}
  {{- end }}
  {{- if has "*" $verbs }}
  - {apiGroups: [""], resources: [secrets], verbs: ["*"]}
  {{- end }}
  {{- if eq $role "admin" }}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, roles], verbs: {{ toJson $readVerbs }}}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, rolebindings], verbs: ["*"]}
  {{- end }}
{{- end }}
