{{/* Renders a Deployment. Arguments: root context, name, image, container args. */}}
{{- define "deployment" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}
{{- $labels := dict "app.kubernetes.io/name" $name "app.kubernetes.io/instance" $root.Release.Name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote $root.Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector: {matchLabels: {{ toJson $labels }}}
  template:
    metadata: {labels: {{ toJson $labels }}}
    spec:
      {{- range $key := list "nodeSelector" "tolerations" }}
      {{- with index $root.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: main
          image: {{ index . 2 }}:{{ $root.Chart.AppVersion }}
          args: {{ toJson (slice . 3) }}
          resources: {requests: {cpu: 10m, memory: 32Mi}}
{{- end }}

{{/* Renders the CRDs in definitions/ into the release. Arguments: root context, annotations. */}}
{{- define "definitions" -}}
{{- $annotations := index . 1 }}
{{- range $_, $file := (index . 0).Files.Glob "definitions/*" }}
---
{{ merge (fromYaml (toString $file)) (dict "metadata" (dict "annotations" $annotations)) | toYaml }}
{{- end }}
{{- end }}
