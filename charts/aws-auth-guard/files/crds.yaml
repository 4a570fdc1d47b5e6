# Generated from the types by src/store/crds.rs. These are kept on uninstall, since deleting a CRD
# deletes the audit. Unknown fields are preserved, so that a newer guard loses nothing to an older CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: aws-auth-guard
  name: awsauthchanges.aws-auth-guard.io
spec:
  group: aws-auth-guard.io
  names:
    categories:
    - aws-auth-guard
    kind: AwsAuthChange
    plural: awsauthchanges
    singular: awsauthchange
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.verdict
      name: Verdict
      priority: 0
      type: string
    - jsonPath: .spec.user
      name: User
      priority: 0
      type: string
    - jsonPath: .spec.fieldManager
      name: Manager
      priority: 0
      type: string
    - jsonPath: .spec.summary
      name: Affects
      priority: 0
      type: string
    - jsonPath: .spec.count
      name: Count
      priority: 0
      type: integer
    - jsonPath: .spec.lastSeen
      name: Last seen
      priority: 0
      type: date
    - jsonPath: .spec.iamArn
      name: IAM ARN
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A write that was allowed, and set an approval, gave or removed access, or restored.
        properties:
          spec:
            properties:
              clusterUid:
                description: The uid of the namespace kube-system in the cluster that the write was made in.
                type: string
              count:
                type: integer
              eksCluster:
                description: For a change in AWS, the ARN of the EKS cluster.
                type: string
              fieldManager:
                type: string
              firstRevision:
                description: The first and last resourceVersion of aws-auth that this write was judged against.
                type: integer
              firstSeen:
                format: date-time
                type: string
              format:
                type: integer
              iamArn:
                type: string
              lastRevision:
                type: integer
              lastSeen:
                format: date-time
                type: string
              makesAdmin:
                description: An allowed write made someone an admin.
                type: boolean
              object:
                description: The kind and name of what was written, where that is not the map.
                type: string
              objectRevision:
                description: The latest resourceVersion at which that object was written so.
                type: integer
              omittedChanges:
                type: integer
              omittedFindings:
                type: integer
              operation:
                type: string
              sessionName:
                type: string
              summary:
                description: This is the line that `kubectl get` shows.
                type: string
              user:
                description: A change that only the history saw has no user.
                type: string
              verdict:
                type: string
            required:
            - format
            - verdict
            - firstSeen
            - lastSeen
            - count
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: aws-auth-guard
  name: awsauthrecords.aws-auth-guard.io
spec:
  group: aws-auth-guard.io
  names:
    categories:
    - aws-auth-guard
    kind: AwsAuthRecord
    plural: awsauthrecords
    singular: awsauthrecord
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.verdict
      name: Verdict
      priority: 0
      type: string
    - jsonPath: .spec.user
      name: User
      priority: 0
      type: string
    - jsonPath: .spec.fieldManager
      name: Manager
      priority: 0
      type: string
    - jsonPath: .spec.summary
      name: Affects
      priority: 0
      type: string
    - jsonPath: .spec.count
      name: Count
      priority: 0
      type: integer
    - jsonPath: .spec.lastSeen
      name: Last seen
      priority: 0
      type: date
    - jsonPath: .spec.iamArn
      name: IAM ARN
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A write that was denied, overridden, excused, warned or unguarded.
        properties:
          spec:
            properties:
              clusterUid:
                description: The uid of the namespace kube-system in the cluster that the write was made in.
                type: string
              count:
                type: integer
              eksCluster:
                description: For a change in AWS, the ARN of the EKS cluster.
                type: string
              fieldManager:
                type: string
              firstRevision:
                description: The first and last resourceVersion of aws-auth that this write was judged against.
                type: integer
              firstSeen:
                format: date-time
                type: string
              format:
                type: integer
              iamArn:
                type: string
              lastRevision:
                type: integer
              lastSeen:
                format: date-time
                type: string
              makesAdmin:
                description: An allowed write made someone an admin.
                type: boolean
              object:
                description: The kind and name of what was written, where that is not the map.
                type: string
              objectRevision:
                description: The latest resourceVersion at which that object was written so.
                type: integer
              omittedChanges:
                type: integer
              omittedFindings:
                type: integer
              operation:
                type: string
              sessionName:
                type: string
              summary:
                description: This is the line that `kubectl get` shows.
                type: string
              user:
                description: A change that only the history saw has no user.
                type: string
              verdict:
                type: string
            required:
            - format
            - verdict
            - firstSeen
            - lastSeen
            - count
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: aws-auth-guard
  name: awsauthversions.aws-auth-guard.io
spec:
  group: aws-auth-guard.io
  names:
    categories:
    - aws-auth-guard
    kind: AwsAuthVersion
    plural: awsauthversions
    singular: awsauthversion
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.outcome
      name: Outcome
      priority: 0
      type: string
    - jsonPath: .spec.fieldManager
      name: Manager
      priority: 0
      type: string
    - jsonPath: .spec.deleted
      name: Deleted
      priority: 0
      type: boolean
    - jsonPath: .spec.changedAt
      name: Changed
      priority: 0
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: One stored state of kube-system/aws-auth.
        properties:
          spec:
            properties:
              changedAt:
                format: date-time
                type: string
              clusterUid:
                description: The uid of the namespace kube-system in the cluster that it was saved in.
                type: string
              deleted:
                type: boolean
              fieldManager:
                type: string
              followsOutage:
                description: Writes before it may have gone unseen, so an approval that it lacks may have been withdrawn first.
                type: boolean
              format:
                type: integer
              immutable:
                type: boolean
              number:
                type: integer
              objectUid:
                type: string
              outcome:
                type: string
              packedData:
                description: Large data stands here instead, as base64 of gzip of JSON.
                type: string
              previous:
                description: The version that came before it, where that does not have the number before.
                type: integer
              revision:
                description: The resourceVersion at which this state was first seen.
                type: integer
              startsOver:
                description: The versions before it were replaced, so it is compared with none of them.
                type: boolean
            required:
            - format
            - number
            - changedAt
            - outcome
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: aws-auth-guard
  name: awsauthstates.aws-auth-guard.io
spec:
  group: aws-auth-guard.io
  names:
    categories:
    - aws-auth-guard
    kind: AwsAuthState
    plural: awsauthstates
    singular: awsauthstate
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: What the guard has learnt of nodes' roles, of bindings and access entries, or of open losses.
        properties:
          spec:
            properties:
              format:
                type: integer
            required:
            - format
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
