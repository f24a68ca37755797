{{- define "selector" -}}
app.kubernetes.io/name: deployment-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
{{- define "labels" -}}
{{ include "selector" . }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
{{- $registry := .Values.global.registry | default "ghcr.io/pluralsh" }}
{{- /* Like the real chart, this chart sets metadata.namespace on no object. */}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: deployment-operator
  labels: {{- include "labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{- include "selector" . | nindent 6 }}
  template:
    metadata:
      annotations:
        checksum/secret: {{ toJson .Values.secrets | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
      labels:
        {{- include "selector" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: deployment-operator
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: deployment-operator
          image: "{{ $registry }}/deployment-operator:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args:
            - {{ printf "--console-url=%s" .Values.consoleUrl | quote }}
            - {{ printf "--cluster-id=%v" .Values.clusterId | quote }}
          envFrom: [{secretRef: {name: deployment-operator-env}}]
          resources: {{ toJson .Values.resources }}
        - name: agentk
          image: "{{ $registry }}/agentk:{{ .Chart.AppVersion }}"
          args:
            - --token-file=/etc/agentk/secrets/DEPLOY_TOKEN
            - {{ printf "--kas-address=%s" (.Values.consoleUrl | replace "gql" "kas" | replace "https" "wss") | quote }}
          volumeMounts: [{name: token, mountPath: /etc/agentk/secrets, readOnly: true}]
          resources: {{ toJson .Values.agentk.resources }}
      volumes: [{name: token, secret: {secretName: deployment-operator-env}}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployment-operator
  labels: {{- include "labels" . | nindent 4 }}
---
apiVersion: v1
kind: Secret
metadata:
  name: deployment-operator-env
  labels: {{- include "labels" . | nindent 4 }}
stringData:
  DEPLOY_TOKEN: {{ .Values.secrets.deployToken | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plrl-console-reader
  labels: {{- include "labels" . | nindent 4 }}
rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plrl-agent-gate-operator
  labels: {{- include "labels" . | nindent 4 }}
rules:
  - {apiGroups: [deployments.plural.sh], resources: [pipelinegates, pipelinegates/status], verbs: ["*"]}
  - {apiGroups: [batch], resources: [jobs], verbs: ["*"]}
{{- range $name, $role := dict
  "deployment-operator" "cluster-admin"
  "plrl-agent-gate-operator" "plrl-agent-gate-operator"
  "plrl-console-reader" "plrl-console-reader"
}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects: [{kind: ServiceAccount, name: deployment-operator, namespace: {{ $.Release.Namespace | quote }}}]
{{- end }}
