{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "podberth.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- include "podberth.grant" (list . "election" .Release.Namespace) }}
{{- include "podberth.grant" (list . "monitor" "") }}
{{- include "podberth.grant" (list . "heartbeats" "kube-node-lease") }}
{{- include "podberth.grant" (list . "control-plane" "kube-system") }}
{{- range .Values.monitor.logNamespaces }}
{{- include "podberth.grant" (list $ "logs" .) }}
{{- end }}
{{- if or .Values.monitor.events .Values.repair.staleEndpoints .Values.repair.nodeAddresses (not .Values.monitorOnly) }}
{{- include "podberth.grant" (list . "events" "") }}
{{- end }}
{{- if .Values.repair.staleEndpoints }}
{{- include "podberth.grant" (list . "repair" "") }}
{{- end }}
{{- if .Values.repair.nodeAddresses }}
{{- include "podberth.grant" (list . "node-repair" "") }}
{{- include "podberth.grant" (list . "test-pods" .Release.Namespace) }}
{{- end }}
{{- if (.Values.webhook).enabled }}
{{- include "podberth.grant" (list . "webhook" "") }}
{{- end }}
{{- if not .Values.monitorOnly }}
{{- include "podberth.grant" (list . "eviction" "") }}
{{- include "podberth.grant" (list . "announcement" "kube-public") }}
{{- include "podberth.grant" (list . "maintenance" "") }}
{{- range .Values.eviction.jobNamespaces }}
{{- include "podberth.grant" (list $ "jobs" .) }}
{{- end }}
{{- end }}
