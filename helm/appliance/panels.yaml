# The panels of the Grafana dashboard, three to a row. NAMESPACE becomes the release's.
- title: Resources that are not ready
  queries:
    - legend: "{{kind}}"
      expr: sum by (kind) (1 - gitopsreverser_resource_condition{namespace="NAMESPACE", condition="Ready"})
- title: Changes not yet in Git
  queries:
    - legend: "{{target}}"
      expr: max by (target) (gitopsreverser_backlog_changes{namespace="NAMESPACE"})
- title: Age of the oldest of them
  unit: s
  queries:
    - legend: "{{target}}"
      expr: max by (target) (gitopsreverser_backlog_age_seconds{namespace="NAMESPACE"})
- title: From change to push
  unit: s
  queries:
    - legend: median
      expr: histogram_quantile(0.5, sum by (le) (rate(gitopsreverser_publish_delay_seconds_bucket{namespace="NAMESPACE"}[$__rate_interval])))
    - legend: 99th percentile
      expr: histogram_quantile(0.99, sum by (le) (rate(gitopsreverser_publish_delay_seconds_bucket{namespace="NAMESPACE"}[$__rate_interval])))
- title: Commits and Git failures per minute
  queries:
    - legend: "commits to {{target}}"
      expr: 60 * sum by (target) (rate(gitopsreverser_commits_total{namespace="NAMESPACE"}[$__rate_interval]))
    - legend: "{{reason}}"
      expr: 60 * sum by (reason) (rate(gitopsreverser_git_failures_total{namespace="NAMESPACE"}[$__rate_interval]))
- title: Refusals and drift
  queries:
    - legend: "refused in {{target}}"
      expr: max by (target) (gitopsreverser_refusals{namespace="NAMESPACE"})
    - legend: "drifting in {{target}}"
      expr: max by (target) (gitopsreverser_drifted_objects{namespace="NAMESPACE"})
- title: Changes per minute, by evidence of their author
  queries:
    - legend: "{{evidence}}"
      expr: 60 * sum by (evidence) (rate(gitopsreverser_attributions_total{namespace="NAMESPACE"}[$__rate_interval]))
- title: Audit lag
  unit: s
  queries:
    - legend: longest recent
      expr: max(gitopsreverser_audit_lag_seconds{namespace="NAMESPACE"})
- title: Saves per minute
  queries:
    - legend: "{{outcome}}"
      expr: 60 * sum by (outcome) (rate(gitopsreverser_commit_requests_total{namespace="NAMESPACE"}[$__rate_interval])) > 0
