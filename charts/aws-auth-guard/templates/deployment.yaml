{{- if .Values.webhook.enabled }}
{{- $mountsSecret := ne .Values.tls.source "self-managed" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "aws-auth-guard.metadata" (dict "root" . "name" "aws-auth-guard") | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "aws-auth-guard.selector" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if and .Values.hostNetwork (gt (int .Values.replicaCount) 1) }}
      # An extra pod would need a node with the ports free, and a small cluster has none.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "aws-auth-guard.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: aws-auth-guard
      enableServiceLinks: false
      # Covers the drain, the last requests and the flush of the audit.
      terminationGracePeriodSeconds: {{ add .Values.drainDelaySeconds 20 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with index $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- $affinity := .Values.affinity | default dict | deepCopy }}
      topologySpreadConstraints:
        {{- if .Values.topologySpreadConstraints }}
        {{- toYaml .Values.topologySpreadConstraints | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "aws-auth-guard.selector" . | nindent 14 }}
        {{- if not $affinity.podAntiAffinity }}
        {{- $_ := set $affinity "podAntiAffinity" (include "aws-auth-guard.preferOtherZones" . | fromYaml) }}
        {{- end }}
        {{- end }}
      {{- with $affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: aws-auth-guard
          image: "{{ include "aws-auth-guard.image" . }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --listen=:{{ .Values.ports.webhook }}
            - --metrics-listen=:{{ .Values.ports.metrics }}
            - --mode={{ .Values.mode }}
            - --drain-delay={{ .Values.drainDelaySeconds }}s
            - --keep-records={{ .Values.audit.keepRecords }}
            - --keep-records-for={{ .Values.audit.keepRecordsFor }}
            - --keep-versions={{ .Values.audit.keepVersions }}
            {{- if $mountsSecret }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- else }}
            - --ca-lifetime={{ .Values.tls.caLifetime }}
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            {{- if not .Values.nodes.track }}
            - --track-nodes=false
            {{- end }}
            {{- if not (kindIs "invalid" .Values.rules.maxRemovals) }}
            - --max-removals={{ int .Values.rules.maxRemovals }}
            {{- end }}
            {{- include "aws-auth-guard.protectionArguments" . | nindent 12 }}
          ports:
            - name: webhook
              containerPort: {{ .Values.ports.webhook }}
            - name: metrics
              containerPort: {{ .Values.ports.metrics }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- if $mountsSecret }}
          volumeMounts:
            - name: tls
              mountPath: /tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            {{- if eq .Values.tls.source "secret" }}
            secretName: {{ required "tls.source=secret needs tls.secretName" .Values.tls.secretName | quote }}
            {{- else }}
            secretName: aws-auth-guard-tls
            {{- end }}
          {{- end }}
{{- end }}
