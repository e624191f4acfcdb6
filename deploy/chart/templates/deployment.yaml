{{- /* YAML reads an unquoted off as false. */}}
{{- $guard := .Values.shutdownGuard | default "off" }}
{{- if and .Values.monitorOnly (eq $guard "resume") }}
{{- fail "monitorOnly drains nothing: unset it, or shutdownGuard=resume" }}
{{- end }}
{{- /* An upgrade with --reuse-values has none of the values that a later chart added. */}}
{{- $webhook := .Values.webhook | default dict }}
{{- if and .Values.monitorOnly $webhook.enabled }}
{{- fail "monitorOnly evicts nothing: unset it, or webhook.enabled" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podberth.metadata" (list .) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # A further pod may find no address, or on the host network no node with its ports free.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      {{- include "podberth.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "podberth.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # These pods cannot surge, and drain --surge would otherwise hold the last of them.
        podberth.dev/allow-downtime: "true"
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "podberth.serviceAccount" . }}
      {{- include "podberth.pod" . | nindent 6 }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                labelSelector:
                  matchLabels:
                    {{- include "podberth.selector" $ | nindent 20 }}
            {{- end }}
        {{- end }}
      containers:
        - name: controller
          {{- include "podberth.container" . | nindent 10 }}
          args:
            - controller
            - --metrics-bind-address=:{{ .Values.ports.metrics }}
            - --health-probe-bind-address=:{{ .Values.ports.health }}
            - --leader-election-namespace={{ .Release.Namespace }}
            {{- if .Values.monitorOnly }}
            - --monitor-only
            {{- else }}
            - --eviction-api={{ .Values.eviction.api }}
            - --shutdown-guard={{ $guard }}
            {{- end }}
            - --monitor-interval={{ .Values.monitor.interval }}
            - --finding-events={{ .Values.monitor.events }}
            {{- range .Values.monitor.podRanges }}
            - --pod-range={{ . }}
            {{- end }}
            - --cloud={{ .Values.cloud.provider }}
            - --cloud-interval={{ .Values.cloud.interval }}
            {{- range $flag, $value := dict "region" .Values.cloud.region "vpc" .Values.cloud.vpc "tke-cluster" .Values.cloud.tkeCluster }}
            {{- with $value }}
            - --{{ $flag }}={{ . }}
            {{- end }}
            {{- end }}
            {{- if .Values.repair.staleEndpoints }}
            - --repair=stale-endpoints
            {{- end }}
            {{- if .Values.repair.nodeAddresses }}
            - --repair=node-addresses
            - --repair-max-nodes={{ .Values.repair.maxNodes }}
            - --repair-max-nodes-per-zone={{ .Values.repair.maxNodesPerZone }}
            - --repair-image={{ .Values.repair.testImage }}
            {{- end }}
            {{- if $webhook.enabled }}
            - --webhook-bind-address=:{{ .Values.ports.webhook }}
            - --webhook-cert-dir=/webhook
            - --webhook-token-file=/webhook/token
            - --protect-max-wait={{ $webhook.maxWait }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
            - {name: health, containerPort: {{ .Values.ports.health }}}
            {{- if $webhook.enabled }}
            - {name: webhook, containerPort: {{ .Values.ports.webhook }}}
            {{- end }}
          # The probes are served once the eviction objects have been listed.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- if $webhook.enabled }}
          {{- if semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version }}
          # The API server calls a stopping replica a moment longer, and would take its silence for consent.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          {{- end }}
          volumeMounts:
            - {name: webhook, mountPath: /webhook, readOnly: true}
      volumes:
        # The pod waits until these keys exist.
        - name: webhook
          projected:
            sources:
              - secret:
                  name: {{ include "podberth.name" . }}-webhook
                  items: [{key: token, path: token}]
              - secret:
                  name: {{ include "podberth.name" . }}-webhook{{ if $webhook.certManager.enabled }}-tls{{ end }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
          {{- end }}
{{- if .Values.createDisruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "podberth.metadata" (list .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "podberth.selector" . | nindent 6 }}
{{- end }}
{{- if and .Values.createPriorityClass (not .Values.priorityClassName) }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "podberth.name" . }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
value: 1000000
# Preempting another workload's pod would be the outage that podberth is there to prevent.
preemptionPolicy: Never
description: podberth's controller is scheduled before ordinary pods, and evicted after them.
{{- end }}
