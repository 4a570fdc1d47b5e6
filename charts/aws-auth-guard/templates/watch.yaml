{{- if .Values.watch.enabled }}
{{- $watch := .Values.watch }}
{{- $cluster := required "watch.enabled needs watch.cluster, the EKS cluster's name" $watch.cluster }}
{{- $labels := merge (include "aws-auth-guard.watcherSelector" . | fromYaml) (include "aws-auth-guard.labels" . | fromYaml) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aws-auth-guard-watch
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "aws-auth-guard.watcherSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (deepCopy $labels) (.Values.podLabels | default dict) | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: aws-auth-guard-watch
      enableServiceLinks: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" }}
      {{- with index $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      tolerations:
        # A node that is locked out goes on running its pods, and this one must outlast the usual five minutes.
        {{- range list "not-ready" "unreachable" }}
        - {key: node.kubernetes.io/{{ . }}, operator: Exists, effect: NoExecute, tolerationSeconds: 3600}
        {{- end }}
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: watch
          image: "{{ include "aws-auth-guard.image" . }}-aws{{ with $watch.imageDigest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - watch
            - --namespace={{ .Release.Namespace }}
            - --metrics-listen=:{{ .Values.ports.metrics }}
            - --interval={{ $watch.interval }}
            - {{ include "aws-auth-guard.argument" (print "--cluster=" $cluster) }}
            {{- with $watch.region }}
            - {{ include "aws-auth-guard.argument" (print "--region=" .) }}
            {{- end }}
            {{- include "aws-auth-guard.protectionArguments" . | nindent 12 }}
          env:
            # Never the node's own role.
            - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
          ports:
            - name: metrics
              containerPort: {{ .Values.ports.metrics }}
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
          {{- with $watch.resources }}
          resources: {{ toJson . }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: aws-auth-guard-watch
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  clusterIP: None
  # Its node turns NotReady just when it has most to say.
  publishNotReadyAddresses: true
  selector:
    {{- include "aws-auth-guard.watcherSelector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.ports.metrics }}
{{- end }}
