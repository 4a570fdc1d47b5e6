{{/*
How the API server reaches the guard. The chart leaves out the path, and usually the caBundle, for
the running guard to fill in. During an upgrade the old pods must stay reachable, so these templates
look at the live webhook configuration. Under helm template it is empty.
*/}}
{{- define "aws-auth-guard.clientConfig" -}}
{{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "aws-auth-guard" }}
{{- $liveClient := dig "webhooks" list $live | first | default dict | dig "clientConfig" dict }}
{{- $liveBundle := dig "caBundle" "" $liveClient | b64dec }}
{{- $isInjected := include "aws-auth-guard.bundleIsInjected" $live -}}
clientConfig:
  service:
    name: aws-auth-guard
    namespace: {{ .Release.Namespace | quote }}
    port: {{ include "aws-auth-guard.webhookServicePort" . }}
    {{- if eq (dig "service" "path" "" $liveClient) "/validate" }}
    {{- /* Pods of an earlier release serve nothing else. The guard moves on once they have gone. */}}
    path: /validate
    {{- end }}
  {{- if and (eq .Values.tls.source "secret") $isInjected }}
  {{- /* Helm is taking the bundle over, and the old pods still serve from the injected CA. */}}
  caBundle: {{ print $liveBundle "\n" (include "aws-auth-guard.givenBundle" .) | b64enc }}
  {{- else if eq .Values.tls.source "secret" }}
  caBundle: {{ include "aws-auth-guard.givenBundle" . | b64enc }}
  {{- else if and $liveBundle (not $isInjected) }}
  {{- /* Helm wrote the live bundle, and would remove it before the new source has written one. */}}
  caBundle: {{ b64enc $liveBundle }}
  {{- end }}
{{- end }}

{{- define "aws-auth-guard.givenBundle" -}}
{{- $bundle := required "tls.source=secret needs tls.caBundle: --set-file tls.caBundle=ca.crt" .Values.tls.caBundle }}
{{- if not (contains "-----BEGIN CERTIFICATE-----" $bundle) }}
{{- fail "tls.caBundle must be PEM text, not base64: --set-file tls.caBundle=ca.crt" }}
{{- end }}
{{- $bundle }}
{{- end }}

{{/*
Takes the live configuration, and prints "true" if the guard or cert-manager wrote its caBundle.
Unlike Helm, they own that field and not the rest of the webhook.
*/}}
{{- define "aws-auth-guard.bundleIsInjected" -}}
{{- range dig "metadata" "managedFields" list . }}
{{- $fields := toJson .fieldsV1 }}
{{- if and (contains "f:caBundle" $fields) (not (contains "f:sideEffects" $fields)) }}true{{ end }}
{{- end }}
{{- end }}
