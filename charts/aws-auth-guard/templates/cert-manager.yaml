{{- if and .Values.webhook.enabled (eq .Values.tls.source "cert-manager") }}
{{- if not .Values.tls.issuerRef }}
# A long-lived CA in between, so that renewing the leaf leaves the caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard-root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard-root") | nindent 2 }}
spec:
  isCA: true
  commonName: aws-auth-guard CA
  secretName: aws-auth-guard-root
  duration: 87600h0m0s
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    name: aws-auth-guard-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard") | nindent 2 }}
spec:
  ca:
    secretName: aws-auth-guard-root
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard") | nindent 2 }}
spec:
  secretName: aws-auth-guard-tls
  dnsNames:
    - aws-auth-guard.{{ .Release.Namespace }}.svc
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
  issuerRef:
    {{- .Values.tls.issuerRef | default (dict "name" "aws-auth-guard") | toYaml | nindent 4 }}
{{- end }}
