{{/*
With tls.source=secret, Helm writes the caBundle. Otherwise the guard or cert-manager does. While the
source changes, the old pods must stay trusted, so these look at the live webhook configuration,
which is empty under helm template.
*/}}

{{/* Takes the live configuration. True if its bundle was written by someone who wrote nothing else. */}}
{{- define "aws-auth-guard.bundleIsInjected" -}}
{{- range dig "metadata" "managedFields" list . }}
{{- $fields := toJson .fieldsV1 }}
{{- if and (contains "f:caBundle" $fields) (not (contains "f:sideEffects" $fields)) }}true{{ end }}
{{- end }}
{{- end }}

{{/* Takes (list $ LIVE). What Helm writes, if anything. */}}
{{- define "aws-auth-guard.caBundle" -}}
{{- $tls := (first .).Values.tls }}
{{- $isInjected := include "aws-auth-guard.bundleIsInjected" (last .) }}
{{- $live := dig "webhooks" list (last .) | first | default dict | dig "clientConfig" "caBundle" "" | b64dec }}
{{- if eq $tls.source "secret" }}
{{- $own := required "tls.source=secret needs tls.caBundle: --set-file tls.caBundle=ca.crt" $tls.caBundle }}
{{- if not (contains "-----BEGIN CERTIFICATE-----" $own) }}
{{- fail "tls.caBundle must be PEM text, not base64: --set-file tls.caBundle=ca.crt" }}
{{- end }}
{{- if $isInjected }}{{ printf "%s\n" $live }}{{ end }}
{{- $own }}
{{- else if not $isInjected }}
{{- $live }}
{{- end }}
{{- end }}
