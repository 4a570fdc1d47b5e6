{{- /* A template, since helm upgrade ignores a crds/ folder. */ -}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/crds.yaml" }}
{{- end }}
