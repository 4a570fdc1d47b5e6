{{- /* The watcher reads the cluster, and writes nothing but the history. */ -}}
{{- if .Values.watch.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard-watch") | nindent 2 }}
  {{- with .Values.watch.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aws-auth-guard-watch
  labels:
    {{- include "aws-auth-guard.labels" . | nindent 4 }}
rules:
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard-watch") | nindent 2 }}
rules:
  - apiGroups: [aws-auth-guard.io]
    resources: [awsauthrecords, awsauthchanges, awsauthversions, awsauthstates]
    verbs: [get, list, create, update, delete]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [aws-auth-guard, aws-auth-guard-watch]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aws-auth-guard-watch-observer
  namespace: kube-system
  labels:
    {{- include "aws-auth-guard.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [get, list]
---
{{ include "aws-auth-guard.binding" (dict "root" . "serviceAccount" "aws-auth-guard-watch" "name" "aws-auth-guard-watch") }}
---
{{ include "aws-auth-guard.binding" (dict "root" . "serviceAccount" "aws-auth-guard-watch" "name" "aws-auth-guard-watch" "namespace" .Release.Namespace) }}
---
{{ include "aws-auth-guard.binding" (dict "root" . "serviceAccount" "aws-auth-guard-watch" "name" "aws-auth-guard-watch-observer" "namespace" "kube-system") }}
{{- end }}
