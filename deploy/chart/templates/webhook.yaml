{{- if (.Values.webhook).enabled }}
{{- $name := printf "%s-webhook" (include "podberth.name" .) }}
{{- $certManager := .Values.webhook.certManager }}
apiVersion: v1
kind: Service
metadata:
  {{- include "podberth.part" (list . "webhook") | nindent 2 }}
spec:
  selector:
    {{- include "podberth.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# The Job of webhook-setup.yaml fills this in, so that the chart renders the same every time.
apiVersion: v1
kind: Secret
metadata:
  {{- include "podberth.part" (list . "webhook") | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
  {{- if $certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: evictions.podberth.dev
    admissionReviewVersions: [v1]
    # A controller that is away must never hold a drain up.
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: NoneOnDryRun
    # The Job adds the path, which holds the token.
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}, port: 443}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/eviction]
        operations: [CREATE]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list "kube-system" "kube-public" "kube-node-lease" .Release.Namespace) .Values.webhook.excludeNamespaces | uniq | toJson }}
{{- if $certManager.enabled }}
{{- if not $certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "podberth.part" (list . "webhook") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "podberth.part" (list . "webhook") | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {{ $certManager.issuerRef | default (dict "kind" "Issuer" "name" $name) | toJson }}
{{- end }}
{{- end }}
