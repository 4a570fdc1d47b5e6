{{- /* What status, audit, history and show read. It writes nothing, and reads no Secret. */ -}}
{{- if .Values.auditor.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aws-auth-guard-auditor
  labels:
    {{- include "aws-auth-guard.labels" . | nindent 4 }}
rules:
  - apiGroups: [aws-auth-guard.io]
    resources: [awsauthrecords, awsauthchanges, awsauthversions, awsauthstates]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [aws-auth-guard, aws-auth-guard-watch]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [aws-auth-guard]
    verbs: [get]
  # The uid of kube-system tells this cluster's history from a backup of another's.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings, rolebindings]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list]
{{- with .Values.auditor.groups }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: aws-auth-guard-auditor
  labels:
    {{- include "aws-auth-guard.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: aws-auth-guard-auditor
subjects:
  {{- range . }}
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
