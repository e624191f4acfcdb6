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
