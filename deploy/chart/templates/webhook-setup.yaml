{{- if (.Values.webhook).enabled }}
{{- $name := printf "%s-webhook" (include "podberth.name" .) }}
# The Job has an account of its own, so that the controller's can read no Secret.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podberth.part" (list . "webhook-setup") | nindent 2 }}
{{- $rules := dict "Role" (list "" "secrets") "ClusterRole" (list "admissionregistration.k8s.io" "validatingwebhookconfigurations") }}
{{- range $kind, $rule := $rules }}
{{- $metadata := include "podberth.part" (list $ "webhook-setup") | fromYaml }}
{{- if eq $kind "ClusterRole" }}{{ $_ := unset $metadata "namespace" }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - apiGroups: [{{ first $rule | quote }}]
    resources: [{{ last $rule }}]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}-setup}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-setup, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so Helm gets a new one with each revision, and Argo CD runs it again in each sync.
  name: {{ $name | trunc 50 | trimSuffix "-" }}-setup-{{ .Release.Revision }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
  annotations:
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
spec:
  backoffLimit: 20
  template:
    metadata:
      # Without the controller's labels, this pod stays out of its Services and its PDB.
      labels:
        app.kubernetes.io/name: podberth-webhook-setup
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: {{ $name }}-setup
      restartPolicy: OnFailure
      {{- include "podberth.pod" . | nindent 6 }}
      containers:
        - name: setup
          {{- include "podberth.container" . | nindent 10 }}
          args:
            - set-up-webhook
            - {{ $name }}
            - --namespace={{ .Release.Namespace }}
            - --own-certificate={{ not .Values.webhook.certManager.enabled }}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 128Mi}
{{- end }}
