{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard") | nindent 2 }}
spec:
  selector:
    {{- include "aws-auth-guard.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ include "aws-auth-guard.webhookServicePort" . }}
      targetPort: webhook
    - name: metrics
      port: {{ include "aws-auth-guard.metricsServicePort" . }}
      targetPort: metrics
{{- end }}
