# yaml-language-server: $schema=../docs/aws-auth-guard.schema.json
rules: # the chart's values, under the same names
  allowedAdmins:
    - arn:aws:iam::111122223333:role/ops
    - arn:aws:iam::111122223333:role/AWSReservedSSO_Admin_*
  protect:
    - arn:aws:iam::*:role/break-glass
gate: # for plan, check and allow
  strict: true
  approvals:
    - arn: arn:aws:iam::111122223333:role/spot
      cluster: prod
      until: 2027-01-31
      reason: replaced by Karpenter
  ignore:
    - rule: access_entry_grants_nothing
      arn: arn:aws:iam::111122223333:role/dev
      reason: filled in later
