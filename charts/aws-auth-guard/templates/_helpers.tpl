{{/*
A cluster has one aws-auth and so one guard. Every object is named aws-auth-guard whatever the
release is called: the binary and the runbook's commands rely on that.
*/}}
{{- define "aws-auth-guard.selector" -}}
app.kubernetes.io/name: aws-auth-guard
{{- end }}

{{/* The watcher has its own name, so that the webhook's Service and budget do not select it. */}}
{{- define "aws-auth-guard.watcherSelector" -}}
app.kubernetes.io/name: aws-auth-guard-watch
{{- end }}

{{- define "aws-auth-guard.labels" -}}
{{ include "aws-auth-guard.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes root, name and optionally extraLabels. */}}
{{- define "aws-auth-guard.metadata" -}}
{{- $labels := include "aws-auth-guard.labels" .root | fromYaml -}}
name: {{ .name }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- merge $labels (.extraLabels | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* The webhook's image, without a digest. The watcher's adds "-aws" to the tag. */}}
{{- define "aws-auth-guard.image" -}}
{{- $message := "image.repository is not set. Build and push the image as docs/install.md describes, then pass --set image.repository=REPOSITORY. A released chart has it set." -}}
{{ required $message .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* YAML reads an unquoted off as false. */}}
{{- define "aws-auth-guard.bindingsMode" -}}
{{- required "rules.bindingsMode must be enforce, warn or off" .Values.rules.bindingsMode | default "off" -}}
{{- end }}

{{/*
Prints "true" if an object of the Prometheus Operator is to be made. Takes root, kind and enabled,
where "auto" follows whether the cluster has that kind.
*/}}
{{- define "aws-auth-guard.monitoringEnabled" -}}
{{- $versions := .root.Capabilities.APIVersions }}
{{- $hasOperator := or ($versions.Has "monitoring.coreos.com/v1") ($versions.Has (print "monitoring.coreos.com/v1/" .kind)) }}
{{- $enabled := toString .enabled }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") $hasOperator) }}true{{ end }}
{{- end }}

{{/* The VPC CNI's network policy drops traffic unless a Service's port is the same as the pod's. */}}
{{- define "aws-auth-guard.webhookServicePort" -}}
{{- if and .Values.service.port (not .Values.networkPolicy.enabled) }}
{{- .Values.service.port }}
{{- else }}
{{- .Values.ports.webhook }}
{{- end }}
{{- end }}

{{- define "aws-auth-guard.metricsServicePort" -}}
{{- if and .Values.service.metricsPort (not .Values.networkPolicy.enabled) }}
{{- .Values.service.metricsPort }}
{{- else }}
{{- .Values.ports.metrics }}
{{- end }}
{{- end }}

{{/* Quotes a container's argument. The kubelet would otherwise expand $(NAME) and $$ in it. */}}
{{- define "aws-auth-guard.argument" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{/* The arguments that say who is protected, and who may be an admin. The webhook and the watcher must agree on them. */}}
{{- define "aws-auth-guard.protectionArguments" -}}
- --bindings-mode={{ include "aws-auth-guard.bindingsMode" . }}
{{- range .Values.rules.adminGroups }}
- {{ include "aws-auth-guard.argument" (print "--admin-group=" .) }}
{{- end }}
{{- range .Values.rules.creatorArns }}
- {{ include "aws-auth-guard.argument" (print "--creator-arn=" .) }}
{{- end }}
{{- range .Values.rules.nodeManagers }}
- {{ include "aws-auth-guard.argument" (print "--node-manager=" .) }}
{{- else }}
{{- /* Without the flag, the binary would use its own list. */}}
- "--node-manager="
{{- end }}
{{- range .Values.rules.protect }}
- {{ include "aws-auth-guard.argument" (print "--protect=" .) }}
{{- end }}
{{- range .Values.rules.allowedAdmins }}
- {{ include "aws-auth-guard.argument" (print "--allowed-admin=" .) }}
{{- end }}
{{- end }}

{{/*
Binds the role of the same name to a ServiceAccount. Takes root, name and serviceAccount. With a
namespace it is a RoleBinding, and without one a ClusterRoleBinding.
*/}}
{{- define "aws-auth-guard.binding" -}}
{{- $roleKind := empty .namespace | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $roleKind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "aws-auth-guard.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $roleKind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .serviceAccount }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/*
Spreads the replicas over zones. A second topology spread constraint would not do: the scheduler
ignores all of them for a node that lacks the label of one.
*/}}
{{- define "aws-auth-guard.preferOtherZones" -}}
preferredDuringSchedulingIgnoredDuringExecution:
  - weight: 100
    podAffinityTerm:
      topologyKey: topology.kubernetes.io/zone
      labelSelector:
        matchLabels:
          {{- include "aws-auth-guard.selector" . | nindent 10 }}
{{- end }}
