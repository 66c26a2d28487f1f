# Prometheus alert rules. docs/operations.md says what to do about each.
# With the Prometheus Operator, this file is the spec of a PrometheusRule.
groups:
  - name: troupe-replicas
    rules:
      - alert: TroupeAbsent
        expr: absent(troupe_ready)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'Prometheus sees no Troupe replica.'
      - alert: TroupeNoReplicaReady
        expr: max by (namespace) (troupe_ready) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'No Troupe replica is ready, so nothing is delivered or repaired.'
      - alert: TroupeReplicaNotReady
        expr: troupe_ready == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The replica {{ $labels.instance }} is not ready.'
      - alert: TroupeReplicaDrained
        expr: troupe_drained == 1
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: 'The replica {{ $labels.instance }} is still drained.'
      - alert: TroupeActorsUnowned
        expr: max by (namespace, kind) (troupe_unowned_actors) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} {{ $labels.kind }} actors run on no replica.'
      - alert: TroupeActorsKeepMoving
        expr: >-
          sum by (namespace) (increase(troupe_actor_starts_total[10m])) > 3 * sum by (namespace) (troupe_actors)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Actors keep moving between replicas.'
  - name: troupe-actors
    rules:
      - alert: TroupeActorsCrashing
        expr: sum by (namespace, kind) (increase(troupe_troubles_total{trouble="crash"}[10m])) > 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.kind }} actors keep crashing.'
      - alert: TroupeMessagesSetAside
        expr: sum by (namespace, kind) (troupe_set_aside_messages) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.kind }} actors have {{ $value }} dead letters.'
      - alert: TroupeMailDropped
        expr: >-
          sum by (namespace, trouble) (increase(troupe_troubles_total{trouble=~"unreadable-mail|full-mailbox"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Mail keeps being dropped: {{ $labels.trouble }}.'
      - alert: TroupeMailStuck
        expr: min_over_time(troupe_outgoing_messages[5m]) > 0 or min_over_time(troupe_mailbox_messages[5m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Mail has been waiting on {{ $labels.instance }} for ten minutes.'
      - alert: TroupeWorkPilingUp
        expr: min_over_time(troupe_queued_work[10m]) > 100
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.kind }} actors on {{ $labels.instance }} do not keep up.'
      - alert: TroupeWorkFailing
        expr: sum by (namespace, kind) (troupe_failing_work) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} work queue items of {{ $labels.kind }} actors keep failing.'
      - alert: TroupeWorkSlow
        expr: >-
          histogram_quantile(0.9, sum by (namespace, work, le) (rate(troupe_handling_seconds_bucket{work!="probe"}[10m]))) > 5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'One run in ten of "{{ $labels.work }}" takes more than five seconds.'
  - name: troupe-fleet
    rules:
      - alert: TroupeClustersUnavailable
        expr: sum by (namespace) (max by (namespace, delivery, state) (troupe_clusters{state!="available"})) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} clusters are not available.'
      - alert: TroupeFleetUnavailable
        expr: >-
          sum by (namespace) (max by (namespace, delivery, state) (troupe_clusters{state!="available"}))
          > clamp_min(sum by (namespace) (max by (namespace, delivery, state) (troupe_clusters)) / 4, 2)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} clusters, more than a quarter of the fleet, are not available.'
      - alert: TroupeRolloutHalted
        expr: >-
          max by (namespace, addon, state) (troupe_rollout_state{state=~"TooManyFailures|ClusterOffline|RolledBack"})
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The rollout of {{ $labels.addon }} has stopped: {{ $labels.state }}.'
      - alert: TroupeUndoFailing
        expr: >-
          sum by (namespace, addon) (troupe_rollout_clusters{state=~"failed|timed-out"})
          and on (namespace, addon) troupe_rollout_state{state="Undone"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.addon }} was rolled back, and the earlier revision fails on {{ $value }} clusters.'
      - alert: TroupeAddonBroken
        expr: >-
          max by (namespace, addon, state) (troupe_rollout_state{state=~"Invalid|PlacementMissing|WaitingForDecisions|HubUnreadable|Failing"})
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The add-on {{ $labels.addon }} cannot be rolled out: {{ $labels.state }}.'
      - alert: TroupeAddonUnavailable
        expr: max by (namespace, addon) (troupe_rollout_state{state="Unavailable"})
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'The add-on {{ $labels.addon }} is up to date, and not available on some clusters.'
      - alert: TroupeRolloutStuck
        expr: >-
          max by (namespace, addon) (troupe_rollout_state{state="Progressing"})
          unless on (namespace, addon) changes(troupe_rollout_clusters{state="done"}[1h]) > 0
          unless on (namespace, addon) troupe_rollout_clusters{state="soaking"}
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'No cluster has finished the rollout of {{ $labels.addon }} for an hour.'
      - alert: TroupeRemovalHeld
        expr: max by (namespace, addon) (troupe_rollout_state{state="RemovalHeld"})
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A removal of {{ $labels.addon }} looks like an accident, and waits for approval.'
      - alert: TroupeNotifierFailing
        expr: max by (namespace, notifier) (troupe_notifier_state{state!="Active"})
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The Notifier {{ $labels.notifier }} cannot deliver its messages.'
