{{- /*
Two webhooks send writes to aws-auth to the same server. Their conditions are opposite, so every
write takes exactly one, and they differ only in what happens while the guard is down.
*/ -}}
{{- if .Values.webhook.enabled }}
{{- $failsOpen := include "aws-auth-guard.cel.failsOpen" . }}
{{- $closedPolicy := or .Values.failOpen (eq .Values.mode "warn") | ternary "Ignore" "Fail" }}
{{- /* With the guard down, this name is all that the API server's error tells a user. */}}
{{- $closed := dict "name" "if-down-write-with-break-glass-annotation.aws-auth-guard.io" "policy" $closedPolicy "condition" (printf "!(%s)" $failsOpen) }}
{{- $open := dict "name" "repairs.aws-auth-guard.io" "policy" "Ignore" "condition" $failsOpen }}
{{- $clientConfig := include "aws-auth-guard.clientConfig" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: aws-auth-guard
  labels:
    {{- include "aws-auth-guard.labels" . | nindent 4 }}
    # With this, kubectl apply --selector can hold the configuration back until the pods have rolled.
    app.kubernetes.io/component: registration
  annotations:
    # Argo CD applies it after the pods have rolled. Those of an earlier release serve only /validate.
    argocd.argoproj.io/sync-wave: "1"
    {{- if eq .Values.tls.source "cert-manager" }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/aws-auth-guard
    {{- end }}
webhooks:
  {{- range list $closed $open }}
  - name: {{ .name }}
    failurePolicy: {{ .policy }}
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    {{- $clientConfig | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        operations: [CREATE, UPDATE, DELETE]
        scope: Namespaced
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: kube-system
    matchConditions:
      - name: is-aws-auth
        expression: {{ include "aws-auth-guard.cel.isAwsAuth" . | quote }}
      - name: lane
        expression: {{ quote .condition }}
  {{- end }}
  {{- /* The list of admins holds for RBAC whatever the mode for losses is. */}}
  {{- if or (ne (include "aws-auth-guard.bindingsMode" .) "off") .Values.rules.allowedAdmins }}
  {{- $mayCost := include "aws-auth-guard.cel.mayCostAnAdmin" . }}
  {{- $mayMake := include "aws-auth-guard.cel.mayMakeAnAdmin" . }}
  - name: bindings.aws-auth-guard.io
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    {{- $clientConfig | nindent 4 }}
    rules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        resources: [clusterrolebindings, clusterroles]
        operations: [CREATE, UPDATE, DELETE]
        scope: Cluster
    matchConditions:
      - name: may-cost-or-make-an-admin
        expression: {{ printf "(%s) || (%s)" $mayCost $mayMake | quote }}
  {{- end }}
{{- end }}
