# Each case edits a template in this folder, to get OLD and NEW. An edit is [text, replacement], and
# `both` is made on both sides. `drop` removes resources from NEW, and `add` appends some to it.
# The expected results are model-labelled.

# Replacement and logical IDs
- name: a node group that is replaced keeps its role's access
  new: [[m5.large, m6i.large]]
- name: a role's new name is a new principal
  new: [["RoleName: ops", "RoleName: ops2"]]
  blocked: [admin_access_entry_lost]
  says: [Ops.new]
- name: the old principal is approved by its logical ID
  new: [["RoleName: ops", "RoleName: ops2"]]
  approve: Ops
- name: also once its ARN is known
  new: [["RoleName: ops", "RoleName: ops2"]]
  flags: [--parameter, "AWS::AccountId=111122223333"]
  approve: Ops
  says: ["arn:aws:iam::111122223333:role/ops2"]
- name: a named role under a new logical ID is made again under its entry
  new: [["  Ops:", "  Ops2:"], [Ops.Arn, Ops2.Arn]]
  blocked: [principal_recreated]
- name: an entry under a new logical ID collides, and nobody loses access
  new: [["OpsAccess:", "OpsEntry:"]]
  blocked: [access_entry_refused]
  says: [logical ID]
- name: so does an entry whose type changes
  new: [["PrincipalArn: !GetAtt Ops.Arn", "PrincipalArn: !GetAtt Ops.Arn\n      Type: STANDARD"]]
  blocked: [access_entry_refused]
- name: an ARN that is built from the role's name is the same value
  new: [["!GetAtt Ops.Arn", "!Sub arn:aws:iam::${AWS::AccountId}:role/${Ops}"]]
- name: a cluster that gets a name is replaced
  new: [["      RoleArn:", "      Name: prod\n      RoleArn:"]]
  blocked: [cluster_replaced]
- name: which a flag allows
  new: [["      RoleArn:", "      Name: prod\n      RoleArn:"]]
  flags: [--allow-cluster-delete]
- name: a named cluster cannot be replaced
  both: [["      RoleArn:", "      Name: prod\n      RoleArn:"]]
  new: [["Permissions: false", "Permissions: true"]]
  blocked: [cluster_replaced]
  says: [roll back]
- name: a role goes while its entry names it by a written ARN
  both: [["!GetAtt Ops.Arn", "arn:aws:iam::111122223333:role/ops"]]
  drop: [Ops]
  blocked: [principal_destroyed]
- name: a node role stops trusting EC2
  new: [[ec2.amazonaws.com, lambda.amazonaws.com]]
  status: 1
  says: [Nodes]
- name: a node group goes with its role
  drop: [Group, Nodes]
- name: a node group goes, and an instance profile still uses its role
  both: [["  Group:", "  Profile:\n    Type: AWS::IAM::InstanceProfile\n    Properties: {Roles: [!Ref Nodes]}\n  Group:"]]
  drop: [Group]
  blocked: [shared_node_role]

# Retention
- name: the deployed DeletionPolicy keeps an entry
  old: [["  OpsAccess:", "  OpsAccess:\n    DeletionPolicy: Retain"]]
  drop: [OpsAccess]
- name: UpdateReplacePolicy does not
  old: [["  OpsAccess:", "  OpsAccess:\n    UpdateReplacePolicy: Retain"]]
  drop: [OpsAccess]
  blocked: [admin_access_entry_lost]
- name: UpdateReplacePolicy keeps a replaced entry
  new: [["  OpsAccess:", "  OpsAccess:\n    UpdateReplacePolicy: Retain"], ["!GetAtt Ops.Arn", "arn:aws:iam::111122223333:role/other"]]
- name: DeletionPolicy does not
  both: [["  OpsAccess:", "  OpsAccess:\n    DeletionPolicy: Retain"]]
  new: [["!GetAtt Ops.Arn", "arn:aws:iam::111122223333:role/other"]]
  blocked: [admin_access_entry_lost]
- name: a retained entry is no use without its role
  old: [["  OpsAccess:", "  OpsAccess:\n    DeletionPolicy: Retain"]]
  drop: [OpsAccess, Ops]
  blocked: [principal_destroyed]
- name: a retained entry still collides with a new one
  old: [["  OpsAccess:", "  OpsAccess:\n    DeletionPolicy: Retain"]]
  new: [["OpsAccess:", "OpsEntry:"]]
  blocked: [access_entry_refused]
- name: a retained cluster loses the entries that are not retained
  old: [["  Cluster:", "  Cluster:\n    DeletionPolicy: Retain"]]
  drop: [Cluster, OwnerAccess, OpsAccess, Group]
  blocked: [admin_access_entry_lost, last_admin_lost]
- name: a retained cluster that is imported under a new logical ID is still judged
  both: [["      RoleArn:", "      Name: prod\n      RoleArn:"], ["  Cluster:", "  Cluster:\n    DeletionPolicy: Retain"]]
  new: [["  Cluster:", "  Main:"], ["!Ref Cluster", "!Ref Main"]]
  drop: [OpsAccess]
  blocked: [admin_access_entry_lost]

# Conditions, parameters and imports
- name: a condition that turns false deletes an entry
  new: [["  OpsAccess:", "  OpsAccess:\n    Condition: IsDev"]]
  blocked: [admin_access_entry_lost]
- name: unless a parameter makes it true
  new: [["  OpsAccess:", "  OpsAccess:\n    Condition: IsDev"]]
  flags: [--parameter, Stage=dev]
- name: a new default changes what a mapping gives
  both: [["!Sub arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy", "!Join [/, ['arn:aws:eks::aws:cluster-access-policy', !FindInMap [Stages, !Ref Stage, Policy]]]"]]
  new: [["Default: prod", "Default: dev"]]
  blocked: [admin_access_entry_lost]
- name: a condition that is not known is never a pass
  new: [["  OpsAccess:", "  OpsAccess:\n    Condition: IsSre"]]
  status: 1
  says: [not_read, --parameter Team=VALUE]
- name: but it stops no other change
  both: [["  OpsAccess:", "  OpsAccess:\n    Condition: IsSre"]]
  new: [[m5.large, m6i.large]]
- name: an entry that may not exist is no admin who remains
  both: [["  OpsAccess:", "  OpsAccess:\n    Condition: IsSre"]]
  drop: [OwnerAccess]
  approve: arn:aws:iam::111122223333:role/owner
  blocked: [last_admin_lost]
- name: a mapping changes under a key that is not known
  both: [["!Sub arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy", "!FindInMap [Stages, !Ref Team, Policy]"]]
  new: [["prod: {Policy: AmazonEKSClusterAdminPolicy}", "prod: {Policy: AmazonEKSEditPolicy}"]]
  blocked: [not_read]
- name: two imports cannot be told apart
  old: [["!GetAtt Ops.Arn", "!ImportValue ops-arn"]]
  new: [["!GetAtt Ops.Arn", "!ImportValue other-arn"]]
  blocked: [admin_access_entry_lost, not_read]
- name: until their values are given
  old: [["!GetAtt Ops.Arn", "!ImportValue ops-arn"]]
  new: [["!GetAtt Ops.Arn", "!ImportValue other-arn"]]
  flags: [--parameter, "ops-arn=arn:aws:iam::111122223333:role/a", --parameter, "other-arn=arn:aws:iam::111122223333:role/a"]
- name: an imported admin is approved by the name that the report gives it
  both: [["!GetAtt Ops.Arn", "!ImportValue ops-arn"]]
  drop: [OpsAccess]
  approve: ${ImportValue:ops-arn}
- name: a dynamic reference is not known either
  new: [["!GetAtt Ops.Arn", "'{{resolve:ssm:/ops/arn}}'"]]
  blocked: [admin_access_entry_lost, not_read]
- name: a misspelt parameter
  flags: [--parameter, stage=dev]
  status: 2
  says: ["did you mean Stage?"]
- name: a role that --protect names by a pattern is pinned
  both: [["${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy", "${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSViewPolicy"]]
  drop: [OpsAccess]
  flags: [--protect, "arn:aws:iam::*:role/ops"]
  status: 1

# Transforms, and what else cannot be read
- name: a macro may turn any change into a loss
  both: [["Parameters:", "Transform: Expand\nParameters:"]]
  new: [[m5.large, m6i.large]]
  blocked: [not_read]
- name: but not an unchanged template
  both: [["Parameters:", "Transform: Expand\nParameters:"]]
- name: AWS's own transforms leave other resources alone
  both: [["Parameters:", "Transform: AWS::LanguageExtensions\nParameters:"]]
  new: [[m5.large, m6i.large]]
- name: a loop over access entries changes
  both: [["  Group:", "  Fn::ForEach::Teams: [T, [a, b], {'E${T}': {Type: 'AWS::EKS::AccessEntry'}}]\n  Group:"]]
  new: [["[a, b]", "[a]"]]
  blocked: [not_read]
- name: a snippet is included in an entry
  new: [["PrincipalArn: !GetAtt Ops.Arn", "PrincipalArn: !GetAtt Ops.Arn\n      KubernetesGroups: !Transform {Name: 'AWS::Include'}"]]
  blocked: [not_read]
- name: a nested stack that is not seen changes
  both: [["  Group:", "  Inner:\n    Type: AWS::CloudFormation::Stack\n    Properties: {TemplateURL: 'https://example.com/1.json'}\n  Group:"]]
  new: [[1.json, 2.json]]
  blocked: [not_read]
- name: a custom resource that calls EKS is added
  add: "  Call:\n    Type: Custom::AWS\n    Properties: {Create: deleteAccessEntry}\n"
  blocked: [not_read]
- name: a circle of references
  new: [["RoleName: ops", "RoleName: !Ref OpsAccess"]]
  status: 2
  says: [circle, Ops -> OpsAccess -> Ops]
- name: a circle of conditions
  new: [["!Equals [!Ref Stage, prod]", "!Not [!Condition IsDev]"]]
  status: 2
  says: [circle]

# CDK's manifests
- name: the map under a new logical ID is applied and then deleted
  template: map
  new: [["  Map:", "  Map2:"]]
  blocked: [last_admin_lost, write_denied]
  says: [Eks/Cluster/AwsAuth/manifest, Eks/Ops/Resource]
- name: a retained map stays
  template: map
  old: [["  Map:", "  Map:\n    DeletionPolicy: Retain"]]
  drop: [Map]
- name: a role that gets a path is mapped with it, and matches nobody
  template: map
  new: [["{Description: ops}", "{Path: /team/}"]]
  status: 1
  says: [Ops loses admin access]
- name: a user is demoted
  template: map
  new: [['pat\",\"groups\":[\"system:masters', 'pat\",\"groups\":[\"viewers']]
  blocked: [write_denied]
  says: [user/Pat loses admin access]
- name: a user is approved by its logical ID
  template: map
  new: [['pat\",\"groups\":[\"system:masters', 'pat\",\"groups\":[\"viewers']]
  approve: Pat
- name: the binding that makes an admin goes
  template: map
  drop: [Binding]
  blocked: [admin_binding_lost]
- name: a group that is not known changes
  template: map
  new: [['[\"sre\"]', '[\"sre\",\"${Imported}\"]'], ["Resources:", "Parameters:\n  Imported: {Type: String}\nResources:"]]
  blocked: [not_read]
- name: a number that is a token does not make another manifest unreadable
  template: map
  add: "  App:\n    Type: Custom::AWSCDK-EKS-KubernetesResource\n    Properties:\n      ClusterName: !Ref Cluster\n      Manifest: !Sub '[{\"kind\":\"Service\",\"port\":${Db.Port}}]'\n"
- name: a patch to the map is not read
  template: map
  add: "  Patch:\n    Type: Custom::AWSCDK-EKS-KubernetesPatch\n    Properties: {ResourceName: configmap/aws-auth}\n"
  blocked: [not_read]
- name: the first map overwrites one that was not seen
  template: map
  old: [['"name":"aws-auth"', '"name":"other"']]
  blocked: [live_map_not_known]
- name: the creation role is replaced
  template: map
  new: [["  Creator:", "  Creator2:"], [Creator.Arn, Creator2.Arn]]
  blocked: [not_read]
- name: the live map cannot be compared with logical IDs
  template: map
  flags: [--aws-auth, live.yaml]
  status: 2
  says: [--resources]
- name: with --resources, any update is seen to drop what others added to the live map
  template: map
  new: [['\"username\":\"sre\"', '\"username\":\"site\"']]
  flags: [--aws-auth, live.yaml, --resources, resources.json]
  blocked: [write_denied]
  says: [role/karpenter loses node access]
  never: [Eks-Ops-1A2B loses]
- name: with --resources, a report gives the ARN
  template: map
  new: [['ops\",\"groups\":[\"system:masters', 'ops\",\"groups\":[\"viewers']]
  flags: [--resources, resources.json]
  blocked: [write_denied]
  says: ["arn:aws:iam::111122223333:role/Eks-Ops-1A2B loses admin access"]
