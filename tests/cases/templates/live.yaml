apiVersion: v1
kind: ConfigMap
metadata: {name: aws-auth, namespace: kube-system}
data:
  mapRoles: |
    - {rolearn: "arn:aws:iam::111122223333:role/Eks-Ops-1A2B", username: ops, groups: ["system:masters"]}
    - {rolearn: "arn:aws:iam::111122223333:role/sre", username: sre, groups: [sre]}
    - {rolearn: "arn:aws:iam::111122223333:role/owner", username: owner, groups: ["system:masters"]}
    - rolearn: arn:aws:iam::111122223333:role/karpenter
      username: system:node:{{EC2PrivateDNSName}}
      groups: ["system:bootstrappers", "system:nodes"]
  mapUsers: |
    - {userarn: "arn:aws:iam::111122223333:user/people/Eks-Pat-3C4D", username: pat, groups: ["system:masters"]}
