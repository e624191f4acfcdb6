{{- define "podberth.name" -}}
{{- if contains "podberth" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-podberth{{ end -}}
{{- end }}

{{- define "podberth.selector" -}}
app.kubernetes.io/name: podberth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "podberth.labels" -}}
{{ include "podberth.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes the root, and further labels. */}}
{{- define "podberth.metadata" -}}
{{- $ := first . -}}
name: {{ include "podberth.name" $ }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "podberth.labels" $ | nindent 2 }}
  {{- range rest . }}{{ with . }}{{ toYaml . | nindent 2 }}{{ end }}{{ end }}
{{- end }}

{{/* The same for a further object. Takes the root, and the end of its name. No ServiceMonitor selects these labels. */}}
{{- define "podberth.part" -}}
{{- $ := first . -}}
name: {{ include "podberth.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  app.kubernetes.io/name: podberth-{{ last . }}
  app.kubernetes.io/instance: {{ $.Release.Name | quote }}
{{- end }}

{{- define "podberth.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "podberth.name" .) }}
{{- else -}}
{{ required "set serviceAccount.name, or serviceAccount.create=true" .Values.serviceAccount.name }}
{{- end -}}
{{- end }}

{{/* Grants the controller one file of files/rbac. Takes the root, the file's name, and a namespace or "" for the cluster. */}}
{{- define "podberth.grant" -}}
{{- $ := index . 0 }}{{ $file := index . 1 }}{{ $namespace := index . 2 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $name := printf "%s-%s" (include "podberth.name" $) $file }}
{{- range $object := list $kind (print $kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "podberth.labels" $ | nindent 4 }}
{{- if eq $object $kind }}
rules:
  {{- tpl ($.Files.Get (printf "files/rbac/%s.yaml" $file)) $ | trim | nindent 2 }}
{{- else }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "podberth.serviceAccount" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Renders an object unless something other than this release has made it already. Takes the root and its text. */}}
{{- define "podberth.unlessForeign" -}}
{{- $ := first . }}{{ $object := fromYaml (last .) }}
{{- if $object.kind }}
{{- $live := lookup $object.apiVersion $object.kind ($object.metadata.namespace | default "") $object.metadata.name }}
{{- $owner := list (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $live) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) }}
{{- if or (not $live) (deepEqual $owner (list $.Release.Namespace $.Release.Name)) }}
{{- if eq $object.kind "CustomResourceDefinition" }}
{{- /* Deleting a CRD would delete the records of drains that are under way. */}}
{{- $_ := set $object.metadata "annotations" (merge (dict "helm.sh/resource-policy" "keep") ($object.metadata.annotations | default dict)) }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}

{{/* The part of a pod's spec that the controller and the webhook's Job share. */}}
{{- define "podberth.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- if .Values.hostNetwork }}
hostNetwork: true
# The cluster's DNS runs in pods, which may be the ones without an address.
dnsPolicy: Default
{{- end }}
{{- with .Values.priorityClassName | default (ternary (include "podberth.name" .) "" (.Values.createPriorityClass | default false)) }}
priorityClassName: {{ . }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- if or .Values.tolerations .Values.hostNetwork }}
tolerations:
  {{- with .Values.tolerations }}{{ toYaml . | nindent 2 }}{{ end }}
  {{- if .Values.hostNetwork }}
  {{- range list "node.kubernetes.io/network-unavailable" "node.kubernetes.io/not-ready" "node.cilium.io/agent-not-ready" "tke.cloud.tencent.com/eni-ip-unavailable" }}
  - {key: {{ . }}, operator: Exists, effect: NoSchedule}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "podberth.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- with .Values.image }}
image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- with .Values.extraEnv }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
