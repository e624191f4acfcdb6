{{- if not .Values.monitorOnly }}
{{- if .Values.installCRDs }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- if or (eq $.Values.eviction.api "crd") (not (contains "lifecycle." $path)) }}
{{- include "podberth.unlessForeign" (list $ ($.Files.Get $path)) }}
{{- end }}
{{- end }}
{{- end }}
{{- if .Values.installUserRoles }}
{{- range splitList "\n---\n" (.Files.Get "files/user-roles.yaml") }}
{{- include "podberth.unlessForeign" (list $ .) }}
{{- end }}
{{- include "podberth.unlessForeign" (list $ (.Files.Get "files/maintainer-role.yaml")) }}
{{- end }}
{{- end }}
