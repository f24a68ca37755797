{{- $initArgs := list "core" "init" }}
{{- range $kind := list "provider" "configuration" "function" }}
{{- range (index $.Values $kind).packages }}
{{- $initArgs = concat $initArgs (list (printf "--%s" $kind) .) }}
{{- end }}
{{- end }}
{{- if ge (semver .Chart.Version).Major 2 }}
{{- range .Values.provider.defaultActivations }}
{{- $initArgs = concat $initArgs (list "--activation" .) }}
{{- end }}
{{- end }}
{{ include "deployment" (list . "crossplane" .Values) }}
      serviceAccountName: crossplane
      initContainers:
        {{- include "container" (list . "crossplane-init" $initArgs .Values.resourcesCrossplane) | nindent 8 }}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_SERVICE_ACCOUNT
              valueFrom: {fieldRef: {fieldPath: spec.serviceAccountName}}
            {{- if .Values.webhooks.enabled }}
            - {name: WEBHOOK_SERVICE_NAME, value: crossplane-webhooks}
            - {name: WEBHOOK_SERVICE_PORT, value: "9443"}
            {{- end }}
            - {name: TLS_CA_SECRET_NAME, value: crossplane-root-ca}
            - {name: TLS_SERVER_SECRET_NAME, value: crossplane-tls-server}
            - {name: TLS_CLIENT_SECRET_NAME, value: crossplane-tls-client}
      containers:
        {{- $startArgs := concat (list "core" "start") (.Values.args | default list) }}
        {{- include "container" (list . "crossplane" $startArgs .Values.resourcesCrossplane) | nindent 8 }}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_SERVICE_ACCOUNT
              valueFrom: {fieldRef: {fieldPath: spec.serviceAccountName}}
            - {name: LEADER_ELECTION, value: {{ quote .Values.leaderElection }}}
            - {name: TLS_SERVER_SECRET_NAME, value: crossplane-tls-server}
            - {name: TLS_SERVER_CERTS_DIR, value: /tls/server}
            - {name: TLS_CLIENT_SECRET_NAME, value: crossplane-tls-client}
            - {name: TLS_CLIENT_CERTS_DIR, value: /tls/client}
          startupProbe: {failureThreshold: 30, periodSeconds: 2, tcpSocket: {port: readyz}}
          ports:
            - {name: readyz, containerPort: 8081}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: 8080}
            {{- end }}
            {{- if .Values.webhooks.enabled }}
            - {name: webhooks, containerPort: 9443}
            {{- end }}
          volumeMounts:
            - {name: package-cache, mountPath: /cache/xpkg}
            - {name: function-cache, mountPath: /cache/xfn}
            - {name: tls-server-certs, mountPath: /tls/server}
            - {name: tls-client-certs, mountPath: /tls/client}
      volumes:
        - {name: package-cache, emptyDir: {sizeLimit: 20Mi}}
        - {name: function-cache, emptyDir: {sizeLimit: 512Mi}}
        - {name: tls-server-certs, secret: {secretName: crossplane-tls-server}}
        - {name: tls-client-certs, secret: {secretName: crossplane-tls-client}}
{{- if .Values.webhooks.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: crossplane-webhooks
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app: crossplane
    release: {{ .Release.Name | quote }}
    {{- include "labels" . | nindent 4 }}
spec:
  selector: {app: crossplane, release: {{ .Release.Name | quote }}}
  ports: [{protocol: TCP, port: 9443, targetPort: 9443}]
{{- end }}
{{- range list "root-ca" "tls-server" "tls-client" }}
---
# The init container populates this Secret.
apiVersion: v1
kind: Secret
metadata:
  name: crossplane-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
type: Opaque
{{- end }}
{{- range .Values.extraObjects }}
---
{{ tpl (toYaml .) $ }}
{{- end }}
