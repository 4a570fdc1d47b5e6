apiVersion: v2
name: aws-auth-guard
description: Refuses writes to kube-system/aws-auth that would drop nodes or lock out admins
type: application
version: 0.3.0
appVersion: 0.3.0
# matchConditions are stable from 1.30. The "-0" admits EKS's versions, such as v1.34.1-eks-113cf36.
kubeVersion: ">=1.30.0-0"
