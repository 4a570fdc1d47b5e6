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

{{/*
With --reuse-values, a value that an earlier chart lacked is missing altogether. YAML reads a bare
off as false.
*/}}
{{- define "aws-auth-guard.bindingsMode" -}}
{{- dig "bindingsMode" "warn" .Values.rules | default "off" -}}
{{- end }}

{{- define "aws-auth-guard.tracksNodes" -}}
{{- if dig "track" true (.Values.nodes | default dict) }}true{{ end -}}
{{- end }}

{{/*
Takes (list $ PORT VALUE). The VPC CNI's network policy drops traffic unless a Service's port is the pod's.
*/}}
{{- define "aws-auth-guard.servicePort" -}}
{{- $values := (first .).Values -}}
{{- $own := get ($values.service | default dict) (last .) -}}
{{- and (not $values.networkPolicy.enabled) $own | default (index $values.ports (index . 1)) -}}
{{- end }}

{{/* Takes (list $ CA-BUNDLE). */}}
{{- define "aws-auth-guard.clientConfig" -}}
clientConfig:
  service:
    name: aws-auth-guard
    namespace: {{ (first .).Release.Namespace | quote }}
    port: {{ include "aws-auth-guard.servicePort" (list (first .) "webhook" "port") }}
    path: /validate
  {{- with last . }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}

{{/* Who is protected, which the webhook and the watcher must agree on. */}}
{{- define "aws-auth-guard.protectionArguments" -}}
{{- $rules := .Values.rules }}
{{- $lists := dict "--admin-group" $rules.adminGroups "--protect" $rules.protect "--creator-arn" $rules.creatorArns "--node-manager" ($rules.nodeManagers | default (list "")) }}
{{- $arguments := list }}
{{- range $flag, $values := $lists }}
{{- range $values }}
{{- $arguments = append $arguments (include "aws-auth-guard.argument" (list $flag .)) }}
{{- end }}
{{- end }}
{{- join "\n" $arguments }}
{{- end }}

{{- define "aws-auth-guard.hasWebhook" -}}
{{- if dig "enabled" true (.Values.webhook | default dict) }}true{{ end -}}
{{- end }}

{{- define "aws-auth-guard.hasWatcher" -}}
{{- if dig "enabled" false (.Values.watch | default dict) }}true{{ end -}}
{{- end }}

{{/* Not the webhook's, whose Service and budget must not select the watcher. */}}
{{- define "aws-auth-guard.watcherSelector" -}}
app.kubernetes.io/name: aws-auth-guard-watch
{{- end }}

{{/* Takes (list $ SERVICE-ACCOUNT ROLE-KIND ROLE-NAME NAMESPACE). */}}
{{- define "aws-auth-guard.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 2 }}Binding
metadata:
  name: {{ index . 3 }}
  {{- with last . }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "aws-auth-guard.labels" (first .) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 2 }}
  name: {{ index . 3 }}
subjects:
  - kind: ServiceAccount
    name: {{ index . 1 }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}
