{{- /* YAML reads an unquoted off as false. */}}
{{- $guard := .Values.shutdownGuard | default "off" }}
{{- if and .Values.monitorOnly (eq $guard "resume") }}
{{- fail "monitorOnly drains nothing: unset it, or shutdownGuard=resume" }}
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
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "podberth.serviceAccount" . }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      # The cluster's DNS runs in pods, which may be the ones without an address.
      dnsPolicy: Default
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if or .Values.tolerations .Values.hostNetwork }}
      tolerations:
        {{- with .Values.tolerations }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- if .Values.hostNetwork }}
        {{- range list "node.kubernetes.io/network-unavailable" "node.kubernetes.io/not-ready" "node.cilium.io/agent-not-ready" "tke.cloud.tencent.com/eni-ip-unavailable" }}
        - {key: {{ . }}, operator: Exists, effect: NoSchedule}
        {{- end }}
        {{- end }}
      {{- end }}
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
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          {{- with .Values.image }}
          image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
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
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
            - {name: health, containerPort: {{ .Values.ports.health }}}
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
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
