{{/*
A cluster has one aws-auth and so one guard. Every object is named aws-auth-guard whatever the
release is called: the binary and the runbook's commands rely on that.
*/}}
{{- define "aws-auth-guard.selector" -}}
app.kubernetes.io/name: aws-auth-guard
{{- end }}

{{- define "aws-auth-guard.labels" -}}
{{ include "aws-auth-guard.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list $ NAME), then optionally more labels. */}}
{{- define "aws-auth-guard.metadata" -}}
{{- $root := first . -}}
name: {{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- $own := include "aws-auth-guard.labels" $root | fromYaml }}
  {{- merge $own (gt (len .) 2 | ternary (last .) dict | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* Takes (list $ ENABLED KIND). "auto" follows whether the Prometheus Operator's kind exists. */}}
{{- define "aws-auth-guard.monitoringEnabled" -}}
{{- $enabled := toString (index . 1) -}}
{{- $exists := or ((first .).Capabilities.APIVersions.Has (printf "monitoring.coreos.com/v1/%s" (last .))) ((first .).Capabilities.APIVersions.Has "monitoring.coreos.com/v1") -}}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") $exists) }}true{{ end -}}
{{- end }}

{{/* Takes (list FLAG VALUE). The kubelet expands $(NAME) and $$ in arguments. */}}
{{- define "aws-auth-guard.argument" -}}
- {{ printf "%s=%s" (first .) (last .) | replace "$" "$$" | toJson }}
{{- end }}
