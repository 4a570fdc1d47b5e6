# Kept on uninstall, since deleting a CRD deletes the audit. Unknown fields are preserved, so that a
# newer guard loses nothing to an older CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: awsauthchanges.aws-auth-guard.io
  labels:
    app.kubernetes.io/name: aws-auth-guard
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: aws-auth-guard.io
  scope: Namespaced
  names:
    kind: AwsAuthChange
    plural: awsauthchanges
    singular: awsauthchange
    categories: [aws-auth-guard]
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Verdict, type: string, jsonPath: .spec.verdict}
        - {name: User, type: string, jsonPath: .spec.user}
        - {name: Manager, type: string, jsonPath: .spec.fieldManager}
        - {name: Affects, type: string, jsonPath: .spec.summary}
        - {name: Count, type: integer, jsonPath: .spec.count}
        - {name: Last seen, type: date, jsonPath: .spec.lastSeen}
        - {name: IAM ARN, type: string, jsonPath: .spec.iamArn, priority: 1}
      schema:
        openAPIV3Schema:
          description: A write to kube-system/aws-auth that was allowed, and armed an approval, gave or removed access, or restored.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-map-type: atomic
              required: [format, verdict, firstSeen, lastSeen, count]
              properties:
                format: {type: integer}
                verdict: {type: string}
                firstSeen: {type: string, format: date-time}
                lastSeen: {type: string, format: date-time}
                count: {type: integer}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: awsauthrecords.aws-auth-guard.io
  labels:
    app.kubernetes.io/name: aws-auth-guard
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: aws-auth-guard.io
  scope: Namespaced
  names:
    kind: AwsAuthRecord
    plural: awsauthrecords
    singular: awsauthrecord
    categories: [aws-auth-guard]
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Verdict, type: string, jsonPath: .spec.verdict}
        - {name: User, type: string, jsonPath: .spec.user}
        - {name: Manager, type: string, jsonPath: .spec.fieldManager}
        - {name: Affects, type: string, jsonPath: .spec.summary}
        - {name: Count, type: integer, jsonPath: .spec.count}
        - {name: Last seen, type: date, jsonPath: .spec.lastSeen}
        - {name: IAM ARN, type: string, jsonPath: .spec.iamArn, priority: 1}
      schema:
        openAPIV3Schema:
          description: A write to kube-system/aws-auth that was denied, overridden, excused, warned or unguarded.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-map-type: atomic
              required: [format, verdict, firstSeen, lastSeen, count]
              properties:
                format: {type: integer}
                verdict: {type: string}
                firstSeen: {type: string, format: date-time}
                lastSeen: {type: string, format: date-time}
                count: {type: integer}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: awsauthversions.aws-auth-guard.io
  labels:
    app.kubernetes.io/name: aws-auth-guard
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: aws-auth-guard.io
  scope: Namespaced
  names:
    kind: AwsAuthVersion
    plural: awsauthversions
    singular: awsauthversion
    categories: [aws-auth-guard]
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Outcome, type: string, jsonPath: .spec.outcome}
        - {name: Manager, type: string, jsonPath: .spec.fieldManager}
        - {name: Deleted, type: boolean, jsonPath: .spec.deleted}
        - {name: Changed, type: date, jsonPath: .spec.changedAt}
      schema:
        openAPIV3Schema:
          description: One stored state of kube-system/aws-auth.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-map-type: atomic
              required: [format, number, changedAt, outcome]
              properties:
                format: {type: integer}
                number: {type: integer}
                changedAt: {type: string, format: date-time}
                outcome: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: awsauthstates.aws-auth-guard.io
  labels:
    app.kubernetes.io/name: aws-auth-guard
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: aws-auth-guard.io
  scope: Namespaced
  names:
    kind: AwsAuthState
    plural: awsauthstates
    singular: awsauthstate
    categories: [aws-auth-guard]
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: What the guard has learnt of nodes' roles, of bindings and access entries, or of open losses.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-map-type: atomic
              required: [format]
              properties:
                format: {type: integer}
