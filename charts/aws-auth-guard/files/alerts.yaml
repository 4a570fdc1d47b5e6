# A plain Prometheus rules file. The chart wraps it in a PrometheusRule.
#
# runbook_section names a heading in the project's runbook. The chart turns it into a link once
# prometheusRule.runbookUrl is set.
#
# increase() cannot see what a new pod counted before its first scrape, so each alert on a counter
# also fires on a count above zero in a pod younger than the alert's window.
groups:
  - name: aws-auth-guard
    rules:
      - alert: AwsAuthGuardChangeBlocked
        expr: |
          sum by (cluster, reason) (
            increase(aws_auth_guard_blocked_changes_total[15m]) > 0
            or (aws_auth_guard_blocked_changes_total > 0 and ignoring (reason) time() - aws_auth_guard_start_time_seconds < 900)
          )
        labels:
          severity: warning
        annotations:
          summary: A write to aws-auth was refused ({{ $labels.reason }})
          description: Nothing has changed. Run aws-auth-guard audit --since 1h to see who tried what.
          runbook_section: a-change-was-blocked
      - alert: AwsAuthGuardWouldHaveBlocked
        expr: |
          sum by (cluster) (
            increase(aws_auth_guard_reviews_total{verdict="warned", dry_run="false"}[15m]) > 0
            or (aws_auth_guard_reviews_total{verdict="warned", dry_run="false"} > 0 and ignoring (operation, verdict, dry_run) time() - aws_auth_guard_start_time_seconds < 900)
          )
        labels:
          severity: critical
        annotations:
          summary: A harmful write to aws-auth was let through in warn mode
          description: Nodes or admins may have lost access, or an admin was made who is not allowed. Run aws-auth-guard audit --verdict warned, then aws-auth-guard restore --dry-run.
          runbook_section: a-change-would-have-been-blocked
      # One denial leaves the window before `for` has passed. A tool that retries never does.
      - alert: AwsAuthGuardDryRunsDenied
        expr: |
          sum by (cluster) (increase(aws_auth_guard_reviews_total{verdict="denied", dry_run="true"}[20m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Dry runs of aws-auth keep being denied
          description: A GitOps tool is probably stuck on a change that would lose access. Run kubectl logs -n NAMESPACE deployment/aws-auth-guard to see which.
          runbook_section: dry-runs-keep-being-denied
      - alert: AwsAuthGuardOverrideUsed
        expr: |
          sum by (cluster) (
            increase(aws_auth_guard_reviews_total{verdict="overridden", dry_run="false"}[15m]) > 0
            or (aws_auth_guard_reviews_total{verdict="overridden", dry_run="false"} > 0 and ignoring (operation, verdict, dry_run) time() - aws_auth_guard_start_time_seconds < 900)
          )
          or
          sum by (cluster) (
            increase(aws_auth_guard_unreviewed_changes_total{verdict="overridden"}[15m]) > 0
            or (aws_auth_guard_unreviewed_changes_total{verdict="overridden"} > 0 and ignoring (verdict) time() - aws_auth_guard_start_time_seconds < 900)
          )
        labels:
          severity: warning
        annotations:
          summary: An override or break-glass let a harmful write through
          description: Run aws-auth-guard audit --verdict overridden to see who approved what.
          runbook_section: an-override-was-used
      - alert: AwsAuthGuardNodeRoleRemovedByEKS
        expr: |
          sum by (cluster) (
            increase(aws_auth_guard_reviews_total{verdict="excused", dry_run="false"}[15m]) > 0
            or (aws_auth_guard_reviews_total{verdict="excused", dry_run="false"} > 0 and ignoring (operation, verdict, dry_run) time() - aws_auth_guard_start_time_seconds < 900)
          )
        labels:
          severity: warning
        annotations:
          summary: EKS removed a node role from aws-auth
          description: Any other nodes that share the role lose access. Run aws-auth-guard audit --verdict excused.
          runbook_section: eks-removed-a-node-role
      - alert: AwsAuthGuardUnguardedChange
        expr: |
          sum by (cluster) (
            increase(aws_auth_guard_unreviewed_changes_total{verdict="unguarded"}[1h]) > 0
            or (aws_auth_guard_unreviewed_changes_total{verdict="unguarded"} > 0 and ignoring (verdict) time() - aws_auth_guard_start_time_seconds < 3600)
          )
        labels:
          severity: critical
        annotations:
          summary: aws-auth lost protected access without the guard letting it through
          description: The guard was down, unregistered or bypassed. Run aws-auth-guard restore.
          runbook_section: a-loss-got-past-the-guard
      - alert: AwsAuthGuardLossOpen
        expr: max by (cluster) (aws_auth_guard_open_losses > 0 or aws_auth_guard_open_binding_losses > 0)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A loss of node or admin access is neither repaired nor accepted
          description: Run aws-auth-guard restore --all --dry-run. If the loss is intended, run aws-auth-guard restore --accept ARN.
          runbook_section: a-loss-is-open
      - alert: AwsAuthGuardAdminNotAllowed
        expr: max by (cluster) (aws_auth_guard_admins_not_allowed > 0 or aws_auth_guard_watch_admins_not_allowed > 0)
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A cluster admin is not on the list of allowed admins
          description: Run aws-auth-guard show --aws to see who. Take that access away, or add the principal to rules.allowedAdmins.
          runbook_section: an-admin-is-not-allowed
      - alert: AwsAuthGuardNodesWithoutAccess
        expr: max by (cluster) (aws_auth_guard_nodes_without_access) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Ready nodes use a role that aws-auth has lost
          description: Unless the role has an access entry, they are about to drop. Run aws-auth-guard show, then restore --arn ARN.
          runbook_section: nodes-use-a-role-that-the-map-has-lost
      - alert: AwsAuthGuardMassRemoval
        expr: |
          sum by (cluster) (
            increase(aws_auth_guard_mass_removals_total[1h]) > 0
            or (aws_auth_guard_mass_removals_total > 0 and time() - aws_auth_guard_start_time_seconds < 3600)
          )
        labels:
          severity: warning
        annotations:
          summary: One write removed five or more principals from aws-auth without approval
          description: Run aws-auth-guard audit --all --since 2h to see who removed whom.
          runbook_section: many-were-removed-at-once
      # A cluster whose guard has gone has no series, so only its past shows that it is missing.
      - alert: AwsAuthGuardDown
        expr: |
          (max by (cluster) (max_over_time(aws_auth_guard_ready[3d])) unless max by (cluster) (aws_auth_guard_ready == 1))
          or absent_over_time(aws_auth_guard_ready[3d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of aws-auth-guard is ready
          description: Ordinary writes to aws-auth are refused until one is, but break-glass works. Run kubectl get pods -A -l app.kubernetes.io/name=aws-auth-guard.
          runbook_section: guard-is-down
      - alert: AwsAuthGuardNotRegistered
        expr: max by (cluster) (aws_auth_guard_webhook_registered) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: aws-auth-guard is not registered, so aws-auth is unprotected
          description: The ValidatingWebhookConfiguration is gone. Run aws-auth-guard status, then upgrade or sync the chart to put it back.
          runbook_section: the-guard-is-not-registered
      - alert: AwsAuthGuardCABundleMismatch
        expr: min by (cluster) (aws_auth_guard_ca_bundle_matches == 0 and aws_auth_guard_webhook_registered == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The API server does not trust a replica of aws-auth-guard
          description: The caBundle does not verify its certificate, so calls to it fail. Run aws-auth-guard status.
          runbook_section: the-cabundle-does-not-match
      - alert: AwsAuthGuardCertificateExpiring
        expr: min by (cluster) (aws_auth_guard_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The certificate of aws-auth-guard expires within 14 days
          description: Once it does, ordinary writes to aws-auth are refused. Run kubectl logs -n NAMESPACE deployment/aws-auth-guard to see why it was not renewed.
          runbook_section: the-certificate-is-near-expiry
      - alert: AwsAuthGuardNoNodeRoles
        expr: max by (cluster) (aws_auth_guard_node_roles) == 0 and max by (cluster) (max_over_time(aws_auth_guard_node_roles[1h])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: aws-auth has lost its last node role
          description: Unless the nodes have access entries, they are about to leave the cluster. Run aws-auth-guard restore.
          runbook_section: the-last-node-role-or-admin-is-gone
      - alert: AwsAuthGuardNoAdmins
        expr: max by (cluster) (aws_auth_guard_admins) == 0 and max by (cluster) (max_over_time(aws_auth_guard_admins[1h])) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: aws-auth has lost its last admin
          description: Only the cluster's creator and access entries still grant admin access. Run aws-auth-guard restore, or aws-auth-guard rescue if you are locked out.
          runbook_section: the-last-node-role-or-admin-is-gone
      - alert: AwsAuthGuardMapHasDefects
        expr: max by (cluster) (aws_auth_guard_defects) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: The live aws-auth has defects
          description: Some of its text is ignored or grants nothing. Run aws-auth-guard show.
          runbook_section: the-live-map-has-defects
      - alert: AwsAuthGuardOverrideLeftArmed
        expr: max by (cluster) (aws_auth_guard_override_armed) == 1
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: An override has been armed on aws-auth for two hours
          description: The principals that it names are unprotected. Run aws-auth-guard allow --clear.
          runbook_section: an-override-is-left-armed
      - alert: AwsAuthGuardAuditDropped
        expr: |
          sum by (cluster, kind) (
            increase(aws_auth_guard_audit_dropped_total[15m]) > 0
            or (aws_auth_guard_audit_dropped_total > 0 and ignoring (kind) time() - aws_auth_guard_start_time_seconds < 900)
          )
        labels:
          severity: warning
        annotations:
          summary: aws-auth-guard could not store an audit {{ $labels.kind }}
          description: Verdicts are not affected. Run kubectl logs -n NAMESPACE deployment/aws-auth-guard to see why.
          runbook_section: the-audit-dropped-something
      - alert: AwsAuthGuardRequestsRefused
        expr: |
          sum by (cluster, cause) (
            increase(aws_auth_guard_refused_requests_total{cause=~"internal|busy|too_large"}[15m]) > 0
            or (aws_auth_guard_refused_requests_total{cause=~"internal|busy|too_large"} > 0 and ignoring (cause) time() - aws_auth_guard_start_time_seconds < 900)
          )
        labels:
          severity: warning
        annotations:
          summary: aws-auth-guard could not judge a write ({{ $labels.cause }})
          description: Run kubectl logs -n NAMESPACE deployment/aws-auth-guard to see the limit or the failure.
          runbook_section: a-request-got-no-verdict
  - name: aws-auth-guard-watch
    rules:
      - alert: AwsAuthGuardAccessBroken
        expr: max by (cluster) (aws_auth_guard_watch_open_losses > 0 or aws_auth_guard_watch_findings{severity="error", rule!="admin_not_allowed"} > 0)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A node role or an admin has no working way in
          description: Run aws-auth-guard restore --aws --all --dry-run, and aws-auth-guard doctor. If you are locked out, run aws-auth-guard rescue.
          runbook_section: access-is-broken
      # Three missed passes, or 15 minutes if that is longer. It goes on for three days after the series have gone.
      - alert: AwsAuthGuardWatchStale
        expr: >-
          time() - max by (cluster) (max_over_time(aws_auth_guard_watch_last_success_timestamp_seconds[3d])) > 900
          unless
          time() - max by (cluster) (max_over_time(aws_auth_guard_watch_last_success_timestamp_seconds[3d]))
          <= 3 * max by (cluster) (max_over_time(aws_auth_guard_watch_interval_seconds[3d]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The watcher has not read AWS whole for a while, so a loss there would go unseen
          description: Run kubectl get pods -A -l app.kubernetes.io/name=aws-auth-guard-watch, read its log, and run aws-auth-guard doctor. Its own nodes may be locked out.
          runbook_section: the-watcher-is-stale
