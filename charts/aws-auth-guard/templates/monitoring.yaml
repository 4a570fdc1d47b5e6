{{- if include "aws-auth-guard.monitoringEnabled" (list . .Values.serviceMonitor.enabled "ServiceMonitor") }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "aws-auth-guard.metadata" (list . "aws-auth-guard" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "aws-auth-guard.selector" . | nindent 6 }}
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
  {{- .Files.Get "files/alerts.yaml" | replace "docs/runbook.md" .Values.prometheusRule.runbookUrl | nindent 2 }}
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
