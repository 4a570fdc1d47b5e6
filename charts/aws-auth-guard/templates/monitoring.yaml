{{- if include "aws-auth-guard.monitoringEnabled" (dict "root" . "kind" "ServiceMonitor" "enabled" .Values.serviceMonitor.enabled) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard" "extraLabels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    {{- if .Values.watch.enabled }}
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [aws-auth-guard, aws-auth-guard-watch]}
    {{- else }}
    matchLabels:
      {{- include "aws-auth-guard.selector" . | nindent 6 }}
    {{- end }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
{{- if include "aws-auth-guard.monitoringEnabled" (dict "root" . "kind" "PrometheusRule" "enabled" .Values.prometheusRule.enabled) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard" "extraLabels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- $groups := (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
  {{- if not .Values.webhook.enabled }}
  {{- /* The first group is the webhook's. It would report a webhook that was never installed as down. */}}
  {{- $groups = rest $groups }}
  {{- end }}
  {{- with $runbook := .Values.prometheusRule.runbookUrl }}
  {{- range $group := $groups }}
  {{- range $group.rules }}
  {{- $_ := set .annotations "runbook_url" (print $runbook "#" .annotations.runbook_section) }}
  {{- end }}
  {{- end }}
  {{- end }}
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard-dashboard" "extraLabels" .Values.grafanaDashboard.labels) | nindent 2 }}
data:
  aws-auth-guard.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
