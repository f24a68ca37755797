{{- $name := .Release.Name }}
{{- $labels := dict "app.kubernetes.io/name" $name | toJson }}
{{- $image := printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}, labels: {{ $labels }}}
spec:
  replicas: {{ .Values.replicaCount }}
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      containers:
        - name: podinfo
          image: {{ quote $image }}
          ports: [{name: http, containerPort: 9898}]
          resources: {{ toJson .Values.resources }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}, labels: {{ $labels }}}
spec:
  selector: {{ $labels }}
  ports: [{name: http, port: 9898, targetPort: http}]
---
# Exposes the values as Helm parsed them, except for `secret`.
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}-values, labels: {{ $labels }}}
data:
  values.json: {{ omit .Values "secret" | toJson | toJson }}
---
# An upgrade from 6.7.0 deletes one ConfigMap and creates another.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-{{ eq .Chart.Version "6.7.0" | ternary "old" "new" }}
  labels: {{ $labels }}
data: {version: {{ quote .Chart.Version }}}
{{- if .Values.persistence.enabled }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ $name }}-data, labels: {{ $labels }}}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .Values.persistence.size }}}}
{{- end }}
{{- with .Values.secret }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ quote $name }}, labels: {{ $labels }}}
stringData: {secret: {{ toJson . }}}
{{- end }}
{{- if .Values.hook }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-hook
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: {{ quote $image }}}]
{{- end }}
