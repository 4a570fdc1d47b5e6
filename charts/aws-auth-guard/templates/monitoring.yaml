{{- if include "aws-auth-guard.monitoringEnabled" (list . .Values.serviceMonitor.enabled "ServiceMonitor") }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "aws-auth-guard.metadata" (list . "aws-auth-guard" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    {{- if include "aws-auth-guard.hasWatcher" . }}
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
{{- if include "aws-auth-guard.monitoringEnabled" (list . .Values.prometheusRule.enabled "PrometheusRule") }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "aws-auth-guard.metadata" (list . "aws-auth-guard" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- $groups := (.Files.Get "files/alerts.yaml" | replace "docs/runbook.md" .Values.prometheusRule.runbookUrl | fromYaml).groups }}
  {{- /* The first group is the webhook's, which would call one that was never installed down. */}}
  groups:
    {{- include "aws-auth-guard.hasWebhook" . | empty | ternary (rest $groups) $groups | toYaml | nindent 4 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "aws-auth-guard.metadata" (list . "aws-auth-guard-dashboard" .Values.grafanaDashboard.labels) | nindent 2 }}
data:
  aws-auth-guard.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
