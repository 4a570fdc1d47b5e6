{{- if include "aws-auth-guard.hasWebhook" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "aws-auth-guard.metadata" (list . "aws-auth-guard") | nindent 2 }}
spec:
  selector:
    {{- include "aws-auth-guard.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ include "aws-auth-guard.servicePort" (list . "webhook" "port") }}
      targetPort: webhook
    - name: metrics
      port: {{ include "aws-auth-guard.servicePort" (list . "metrics" "metricsPort") }}
      targetPort: metrics
{{- end }}
