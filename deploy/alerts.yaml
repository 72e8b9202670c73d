# Example Prometheus rules. Every replica reports the same gauges, hence `max by`. They expect the job name "gitops".
groups:
  - name: gitops
    rules:
      - alert: GitopsDown
        expr: absent(up{job="gitops"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of gitops answers, so nothing is being synced.
      - alert: GitopsStoreDown
        expr: max(gitops_store_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of gitops can read the state store.
      - alert: GitopsEnvironmentStale
        expr: max by (environment) (gitops_environment_stale) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.environment }} is not being polled, so its results are out of date."
      - alert: GitopsSyncFailing
        expr: max by (environment) (gitops_environment_failed) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.environment }} fails to sync; `gitops status --env {{ $labels.environment }}` says why."
      - alert: GitopsNoRecentSuccess
        expr: >-
          min by (environment) (gitops_last_success_age_seconds) > 3600
          unless max by (environment) (gitops_environment_suspended) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.environment }} has not synced successfully for an hour."
      - alert: GitopsOutboxStuck
        expr: max by (environment) (min_over_time(gitops_outbox_depth[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Commit statuses or notifications of {{ $labels.environment }} are not being delivered."
      - alert: GitopsRepeatedDrift
        expr: sum by (environment) (increase(gitops_drift_total[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Something keeps changing objects of {{ $labels.environment }} away from Git."
      - alert: GitopsLeftSuspended
        expr: max by (environment) (gitops_environment_suspended) == 1
        for: 24h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.environment }} has been suspended or rolled back for a day."
