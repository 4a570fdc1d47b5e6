{{- /*
Two lanes to one server, with opposite conditions, so that every write takes exactly one.
The open lane carries what a cluster with no nodes, and so no guard, needs in order to recover.
*/ -}}
{{- if .Values.webhook.enabled }}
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
{{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "aws-auth-guard" }}
{{- $clientConfig := include "aws-auth-guard.clientConfig" (dict "root" . "caBundle" (include "aws-auth-guard.caBundle" (list . $live))) }}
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
      # From the object, since deleting a collection sends no request.name.
      - name: is-aws-auth
        expression: {{ quote $isAwsAuth }}
      - name: lane
        expression: {{ quote .condition }}
  {{- end }}
  {{- if ne (include "aws-auth-guard.bindingsMode" .) "off" }}
  {{- $isPerson := "s.kind in ['User', 'Group'] && !(s.name in ['system:authenticated', 'system:unauthenticated'])" }}
  {{- $dropsPerson := printf "oldObject.?subjects.orValue([]).exists(s, %s && (object == null || !object.?subjects.orValue([]).exists(t, t.kind == s.kind && t.name == s.name)))" $isPerson }}
  {{- $mayBeAllPowerful := "has(oldObject.aggregationRule) || (has(oldObject.rules) && oldObject.rules != null && oldObject.rules.exists(r, '*' in r.verbs && '*' in r.?apiGroups.orValue([]) && '*' in r.?resources.orValue([])))" }}
  {{- /* An aggregated role's rules are its controller's to write, and follow from the roles that it selects. */}}
  {{- $changesRole := "object == null || object.metadata.?labels != oldObject.metadata.?labels || object.?aggregationRule != oldObject.?aggregationRule || (!has(oldObject.aggregationRule) && object.?rules != oldObject.?rules)" }}
  {{- /* Only so that the audit can say who made an admin. It leaves out the roles that the control plane binds. */}}
  {{- $addsPerson := printf "!object.roleRef.name.startsWith('system:') && !object.roleRef.name.startsWith('eks:') && object.?subjects.orValue([]).exists(s, %s && (oldObject == null || !oldObject.?subjects.orValue([]).exists(t, t.kind == s.kind && t.name == s.name)))" $isPerson }}
  {{- $empowersRole := printf "!object.metadata.name.startsWith('system:') && (%s) && (oldObject == null || (%s))" (replace "oldObject" "object" $mayBeAllPowerful) $changesRole }}
  {{- $mayCost := printf "oldObject != null && (request.kind.kind == 'ClusterRoleBinding' ? (%s) : ((%s) && (%s)))" $dropsPerson $mayBeAllPowerful $changesRole }}
  {{- $mayMake := printf "object != null && request.userInfo.?username.orValue('') != 'system:apiserver' && (request.kind.kind == 'ClusterRoleBinding' ? (%s) : (%s))" $addsPerson $empowersRole }}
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
