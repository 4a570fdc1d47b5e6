{{- /*
Two lanes to one server, with opposite conditions, so that every write takes exactly one.
The open lane carries what a cluster with no nodes, and so no guard, needs in order to recover.
*/ -}}
{{- $isAwsAuth := "request.namespace == 'kube-system' && (request.operation == 'DELETE' ? oldObject : object).metadata.?name.orValue('') == 'aws-auth'" }}
{{- $newGlass := "object.metadata.?annotations[?'aws-auth-guard.io/break-glass'].orValue('')" }}
{{- $oldGlass := "oldObject.metadata.?annotations[?'aws-auth-guard.io/break-glass'].orValue('')" }}
{{- $keepsData := "object.?data.orValue({}) == oldObject.?data.orValue({}) && object.?immutable.orValue(false) == oldObject.?immutable.orValue(false)" }}
{{- $breaksGlass := printf "%s != '' && %s != %s" $newGlass $newGlass $oldGlass }}
{{- $byNodeManager := printf "request.userInfo.?username.orValue('') in %s" (toJson (.Values.rules.nodeManagers | default list)) }}
{{- $failsOpen := printf "request.operation == 'CREATE' || (request.operation == 'UPDATE' && ((%s) || (%s) || (%s)))" $keepsData $byNodeManager $breaksGlass }}
{{- $closedPolicy := or .Values.failOpen (eq .Values.mode "warn") | ternary "Ignore" "Fail" }}
{{- /* With the guard down, this name is all that the API server's error tells a user. */}}
{{- $closed := dict "name" "if-down-write-with-break-glass-annotation.aws-auth-guard.io" "policy" $closedPolicy "condition" (printf "!(%s)" $failsOpen) }}
{{- $open := dict "name" "repairs.aws-auth-guard.io" "policy" "Ignore" "condition" $failsOpen }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: aws-auth-guard
  labels:
    {{- include "aws-auth-guard.labels" . | nindent 4 }}
  {{- if eq .Values.tls.source "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/aws-auth-guard
  {{- end }}
webhooks:
  {{- range list $closed $open }}
  - name: {{ .name }}
    failurePolicy: {{ .policy }}
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: aws-auth-guard
        namespace: {{ $.Release.Namespace | quote }}
        port: {{ $.Values.service.port }}
        path: /validate
      {{- if eq $.Values.tls.source "secret" }}
      {{- $bundle := required "tls.source=secret needs tls.caBundle: --set-file tls.caBundle=ca.crt" $.Values.tls.caBundle }}
      {{- if not (contains "-----BEGIN CERTIFICATE-----" $bundle) }}
      {{- fail "tls.caBundle must be PEM text, not base64: --set-file tls.caBundle=ca.crt" }}
      {{- end }}
      caBundle: {{ b64enc $bundle }}
      {{- end }}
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
      # From the object, since deleting a collection sends no request.name.
      - name: is-aws-auth
        expression: {{ quote $isAwsAuth }}
      - name: lane
        expression: {{ quote .condition }}
  {{- end }}
