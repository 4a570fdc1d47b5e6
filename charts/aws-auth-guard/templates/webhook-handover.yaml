{{- /*
Helm 4 refuses to change a field that another manager wrote. So on the way to tls.source=secret, a
hook first replaces the configuration with an exact copy, which is all Helm's.
A stand-in guards the gap. It fails open, so that one left by a killed Helm can block no repair.
*/ -}}
{{- if and .Values.webhook.enabled .Release.IsUpgrade (eq .Values.tls.source "secret") }}
{{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "aws-auth-guard" }}
{{- if include "aws-auth-guard.bundleIsInjected" $live }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: aws-auth-guard-handover
  labels:
    {{- include "aws-auth-guard.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
webhooks:
  {{- range $live.webhooks }}
  - {{ merge (dict "failurePolicy" "Ignore") . | toJson }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: aws-auth-guard
  labels:
    {{- include "aws-auth-guard.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
    meta.helm.sh/release-name: {{ .Release.Name | quote }}
    meta.helm.sh/release-namespace: {{ .Release.Namespace | quote }}
webhooks:
  {{- toYaml $live.webhooks | nindent 2 }}
{{- end }}
{{- end }}
