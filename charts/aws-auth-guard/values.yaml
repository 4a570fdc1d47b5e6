# Every value is described in docs/chart.md#values.

# Do not set this. It lets the chart notice when --reuse-values hands it an earlier release's defaults.
valuesVersion: 2

image:
  # Required. A released chart has it set.
  repository: ""
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

webhook:
  enabled: true
mode: enforce
failOpen: false
logLevel: info

rules:
  allowedAdmins: []
  adminGroups: []
  protect: []
  creatorArns: []
  nodeManagers:
    - eks:node-manager
    - eks:fargate-manager
  maxRemovals: null
  bindingsMode: enforce
nodes:
  track: true

watch:
  enabled: false
  cluster: ""
  region: ""
  interval: 5m
  imageDigest: ""
  serviceAccount:
    annotations: {}
  resources:
    requests:
      cpu: 10m
      memory: 48Mi
    limits:
      memory: 256Mi

tls:
  source: self-managed
  caLifetime: 365d
  secretName: ""
  caBundle: ""
  issuerRef: {}

audit:
  keepRecords: 500
  keepRecordsFor: 400d
  keepVersions: 100
auditor:
  enabled: false
  groups: []
crds:
  install: true

replicaCount: 2
drainDelaySeconds: 10
priorityClassName: system-cluster-critical
podDisruptionBudget:
  enabled: true
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi
podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
topologySpreadConstraints: []

hostNetwork: false
ports:
  webhook: 9443
  metrics: 8080
service:
  port: null
  metricsPort: null
networkPolicy:
  enabled: false
  webhookFrom: []
  metricsFrom: []

serviceMonitor:
  enabled: auto
  labels: {}
  interval: 30s
prometheusRule:
  enabled: auto
  labels: {}
  runbookUrl: ""
grafanaDashboard:
  enabled: true
  labels:
    grafana_dashboard: "1"
