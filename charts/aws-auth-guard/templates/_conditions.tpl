{{/* The CEL expressions by which the API server chooses which webhook, if any, sees a write. */}}

{{/* The name comes from the object, since deleting a collection sends no request.name. */}}
{{- define "aws-auth-guard.cel.isAwsAuth" -}}
request.namespace == 'kube-system' && (request.operation == 'DELETE' ? oldObject : object).metadata.?name.orValue('') == 'aws-auth'
{{- end }}

{{/* The writes to aws-auth that a cluster with no nodes, and so no guard, needs in order to recover. */}}
{{- define "aws-auth-guard.cel.failsOpen" -}}
{{- $keepsData := "object.?data.orValue({}) == oldObject.?data.orValue({}) && object.?immutable.orValue(false) == oldObject.?immutable.orValue(false)" }}
{{- $byNodeManager := printf "request.userInfo.?username.orValue('') in %s" (toJson (.Values.rules.nodeManagers | default list)) }}
{{- $newReason := "object.metadata.?annotations[?'aws-auth-guard.io/break-glass'].orValue('')" }}
{{- $oldReason := "oldObject.metadata.?annotations[?'aws-auth-guard.io/break-glass'].orValue('')" }}
{{- $breaksGlass := printf "%s != '' && %s != %s" $newReason $newReason $oldReason -}}
request.operation == 'CREATE' || (request.operation == 'UPDATE' && (({{ $keepsData }}) || ({{ $byNodeManager }}) || ({{ $breaksGlass }})))
{{- end }}

{{/* A write to RBAC that may take admin access from someone. */}}
{{- define "aws-auth-guard.cel.mayCostAnAdmin" -}}
{{- $dropsPerson := include "aws-auth-guard.cel.bindsAnotherPerson" (dict "binding" "oldObject" "other" "object") }}
{{- $wasAllPowerful := include "aws-auth-guard.cel.mayBeAllPowerful" "oldObject" }}
{{- $changesRole := include "aws-auth-guard.cel.changesRole" . -}}
oldObject != null && (request.kind.kind == 'ClusterRoleBinding' ? ({{ $dropsPerson }}) : (({{ $wasAllPowerful }}) && ({{ $changesRole }})))
{{- end }}

{{/*
A write to RBAC that may make an admin. With no list of admins this is only for the audit, and leaves
out the roles that the control plane binds. With a list, a role's name must not be a way round it.
*/}}
{{- define "aws-auth-guard.cel.mayMakeAnAdmin" -}}
{{- $addsPerson := include "aws-auth-guard.cel.bindsAnotherPerson" (dict "binding" "object" "other" "oldObject") }}
{{- $isAllPowerful := include "aws-auth-guard.cel.mayBeAllPowerful" "object" }}
{{- $changesRole := include "aws-auth-guard.cel.changesRole" . }}
{{- $byBinding := $addsPerson }}
{{- $byRole := printf "(%s) && (oldObject == null || (%s))" $isAllPowerful $changesRole }}
{{- if not .Values.rules.allowedAdmins }}
{{- $byBinding = printf "!object.roleRef.name.startsWith('system:') && !object.roleRef.name.startsWith('eks:') && %s" $byBinding }}
{{- $byRole = printf "!object.metadata.name.startsWith('system:') && %s" $byRole }}
{{- end -}}
object != null && request.userInfo.?username.orValue('') != 'system:apiserver' && (request.kind.kind == 'ClusterRoleBinding' ? ({{ $byBinding }}) : ({{ $byRole }}))
{{- end }}

{{/* Takes two CEL variables, binding and other. True if the first names a user or group that the second lacks. */}}
{{- define "aws-auth-guard.cel.bindsAnotherPerson" -}}
{{ .binding }}.?subjects.orValue([]).exists(s, s.kind in ['User', 'Group'] && ({{ .other }} == null || !{{ .other }}.?subjects.orValue([]).exists(t, t.kind == s.kind && t.name == s.name)))
{{- end }}

{{/* Takes the CEL variable that holds a ClusterRole. */}}
{{- define "aws-auth-guard.cel.mayBeAllPowerful" -}}
{{- $allowsEverything := "'*' in r.verbs && '*' in r.?apiGroups.orValue([]) && '*' in r.?resources.orValue([])" -}}
has({{ . }}.aggregationRule) || (has({{ . }}.rules) && {{ . }}.rules != null && {{ . }}.rules.exists(r, {{ $allowsEverything }}))
{{- end }}

{{/* An aggregated role's rules do not count: its controller copies them from the roles that it selects. */}}
{{- define "aws-auth-guard.cel.changesRole" -}}
object == null || object.metadata.?labels != oldObject.metadata.?labels || object.?aggregationRule != oldObject.?aggregationRule || (!has(oldObject.aggregationRule) && object.?rules != oldObject.?rules)
{{- end }}
