{{- if and .Values.webhook.enabled .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "aws-auth-guard.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- range $port, $peers := dict "webhook" .Values.networkPolicy.webhookFrom "metrics" .Values.networkPolicy.metricsFrom }}
    - ports:
        - port: {{ index $.Values.ports $port }}
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  egress:
    # The API server, which the guard calls by address, and DNS for clusters that give it a name.
    - ports:
        - port: 443
        - port: 6443
        - port: 53
          protocol: UDP
{{- end }}
