{{- /* No rule lets the guard write a ConfigMap or create a webhook configuration. */ -}}
{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aws-auth-guard
  labels:
    {{- include "aws-auth-guard.labels" . | nindent 4 }}
rules:
  # The uid of kube-system tells this cluster's history from a backup of another's.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [list, watch]
  # The guard writes each webhook's secret path, and with its own CA the caBundle too.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [aws-auth-guard]
    verbs: [list, watch, patch]
  {{- if .Values.nodes.track }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard") | nindent 2 }}
rules:
  - apiGroups: [aws-auth-guard.io]
    resources: [awsauthrecords, awsauthchanges, awsauthversions, awsauthstates]
    verbs: [get, list, watch, create, update, delete]
  # The paths stay at /validate for as long as pods of an earlier release may be running.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [aws-auth-guard]
    verbs: [get]
  {{- if eq .Values.tls.source "self-managed" }}
  # With a name, create admits only a server-side apply of that one Secret.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [aws-auth-guard-ca]
    verbs: [list, watch, create, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aws-auth-guard-observer
  namespace: kube-system
  labels:
    {{- include "aws-auth-guard.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, update]
---
{{ include "aws-auth-guard.binding" (dict "root" . "serviceAccount" "aws-auth-guard" "name" "aws-auth-guard") }}
---
{{ include "aws-auth-guard.binding" (dict "root" . "serviceAccount" "aws-auth-guard" "name" "aws-auth-guard" "namespace" .Release.Namespace) }}
---
{{ include "aws-auth-guard.binding" (dict "root" . "serviceAccount" "aws-auth-guard" "name" "aws-auth-guard-observer" "namespace" "kube-system") }}
{{- end }}
