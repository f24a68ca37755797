{{- define "labels" -}}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
app.kubernetes.io/component: cloud-infrastructure-controller
app.kubernetes.io/part-of: crossplane
app.kubernetes.io/name: crossplane
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- with .Values.customLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Renders a Deployment up to its containers. Arguments: root context, name, component values. */}}
{{- define "deployment" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $component := index . 2 -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    app: {{ $name }}
    release: {{ $root.Release.Name | quote }}
    {{- include "labels" $root | nindent 4 }}
spec:
  replicas: {{ $component.replicas }}
  selector:
    matchLabels: {app: {{ $name }}, release: {{ $root.Release.Name | quote }}}
  strategy: {type: {{ $root.Values.deploymentStrategy }}}
  template:
    metadata:
      labels:
        app: {{ $name }}
        release: {{ $root.Release.Name | quote }}
        {{- include "labels" $root | nindent 8 }}
      {{- $annotations := deepCopy $root.Values.customAnnotations }}
      {{- if $root.Values.metrics.enabled }}
      {{- $_ := set $annotations "prometheus.io/scrape" "true" }}
      {{- $_ := set $annotations "prometheus.io/port" "8080" }}
      {{- $_ := set $annotations "prometheus.io/path" "/metrics" }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with index $component $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $root.Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
{{- end }}

{{/* Renders a container, ending inside `env`. Arguments: root context, name, args, resources. */}}
{{- define "container" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $image := $root.Values.image -}}
- name: {{ $name }}
  image: "{{ $image.repository }}:{{ $image.tag | default (printf "v%s" $root.Chart.AppVersion) }}"
  imagePullPolicy: {{ $image.pullPolicy }}
  args: {{ toJson (index . 2) }}
  resources: {{ toJson (index . 3) }}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    runAsGroup: 65532
    runAsUser: 65532
  env:
    - name: GOMAXPROCS
      valueFrom:
        resourceFieldRef: {containerName: {{ $name }}, resource: limits.cpu, divisor: "1"}
    - name: GOMEMLIMIT
      valueFrom:
        resourceFieldRef: {containerName: {{ $name }}, resource: limits.memory, divisor: "1"}
{{- end }}

{{/* Renders an RBAC object's header, ending inside `labels`. Arguments: root context, kind, name. */}}
{{- define "rbacHeader" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}
metadata:
  name: {{ index . 2 | quote }}
  labels:
    app: crossplane
    {{- include "labels" (index . 0) | nindent 4 }}
{{- end }}
