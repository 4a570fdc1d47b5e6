{{- /*
`helm upgrade --reuse-values` replaces this chart's defaults with those of the installed release,
which would keep that release's unsafe ones. Helm renders subfolders first, so this message comes
before any error about a missing value.
*/ -}}
{{- if ne (int .Values.valuesVersion) 2 }}
{{- fail "--reuse-values would keep the defaults of an earlier release, which let some losses of access through. Upgrade with --reset-then-reuse-values, which keeps only the values that you set." }}
{{- end }}
