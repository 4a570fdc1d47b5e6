{{- if and .Values.webhook.enabled .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard") | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken guard must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "aws-auth-guard.selector" . | nindent 6 }}
{{- end }}
