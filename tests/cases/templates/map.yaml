Resources:
  Cluster:
    Type: Custom::AWSCDK-EKS-Cluster
    Properties:
      AssumeRoleArn: !GetAtt Creator.Arn
      Config: {name: prod, roleArn: "arn:aws:iam::111122223333:role/cluster"}
  Creator:
    Type: AWS::IAM::Role
  Ops:
    Type: AWS::IAM::Role
    Metadata: {"aws:cdk:path": Eks/Ops/Resource}
    Properties: {Description: ops}
  Pat:
    Type: AWS::IAM::User
    Properties: {Path: /people/}
  Map:
    Type: Custom::AWSCDK-EKS-KubernetesResource
    Metadata: {"aws:cdk:path": Eks/Cluster/AwsAuth/manifest}
    Properties:
      ClusterName: !Ref Cluster
      Overwrite: true
      PruneLabel: map
      Manifest: !Sub >-
        [{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"aws-auth","namespace":"kube-system"},"data":{"mapRoles":"[
        {\"rolearn\":\"${Ops.Arn}\",\"username\":\"ops\",\"groups\":[\"system:masters\"]},
        {\"rolearn\":\"arn:aws:iam::111122223333:role/sre\",\"username\":\"sre\",\"groups\":[\"sre\"]},
        {\"rolearn\":\"arn:aws:iam::111122223333:role/owner\",\"username\":\"owner\",\"groups\":[\"system:masters\"]}
        ]","mapUsers":"[{\"userarn\":\"${Pat.Arn}\",\"username\":\"pat\",\"groups\":[\"system:masters\"]}]"}}]
  Binding:
    Type: Custom::AWSCDK-EKS-KubernetesResource
    Properties:
      ClusterName: !Ref Cluster
      PruneLabel: binding
      Manifest: !Sub >-
        [{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRoleBinding","metadata":{"name":"sre"},
        "roleRef":{"kind":"ClusterRole","name":"cluster-admin"},"subjects":[{"kind":"Group","name":"sre"}]}]
