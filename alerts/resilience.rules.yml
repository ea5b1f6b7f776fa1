# Prometheus alert rules for nestjs-breakwater. Copy the file, and fit its thresholds to your service.
# The replicas of a job raise one alert between them.
groups:
  - name: resilience-breakers
    rules:
      # In an outage a breaker is half-open for each probe, which must not restart `for`. One that nobody calls stays
      # half-open, which must not alert for ever.
      - record: instance:resilience_breaker_tripped:bool
        expr: |
          max without (state) (max_over_time(resilience_breaker_state{state="open"}[2m]))
            * ignoring (state) (1 - resilience_breaker_state{state="closed"})

      - alert: ResilienceCriticalBreakerOpen
        expr: |
          count by (job, application, name) (
            instance:resilience_breaker_tripped:bool == 1
              and resilience_breaker_critical == 1
              unless ignoring (mode) resilience_breaker_mode{mode="observe"} == 1
          )
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'The critical breaker {{ $labels.name }} is open. Replicas affected: {{ $value }}.'

      - alert: ResilienceBreakerOpen
        expr: |
          count by (job, application, name) (
            instance:resilience_breaker_tripped:bool == 1
              and resilience_breaker_critical == 0
              and ignoring (mode) resilience_breaker_mode{mode="auto"} == 1
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The breaker {{ $labels.name }} is open. Replicas affected: {{ $value }}.'

      # Closings, since each failed probe of one long outage is an opening too.
      - alert: ResilienceBreakerFlapping
        expr: max by (job, application, name) (increase(resilience_breaker_transitions_total{to="closed"}[30m])) >= 5
        labels: { severity: warning }
        annotations:
          summary: 'The breaker {{ $labels.name }} keeps opening and closing.'

      - alert: ResilienceBreakerKeysOpen
        expr: |
          sum by (job, application, name) (resilience_breaker_keys{state="open"})
            / sum by (job, application, name) (resilience_breaker_keys) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the keys of the breaker {{ $labels.name }} are open.'

      - alert: ResilienceBreakerOverridden
        expr: max by (job, application, name, mode) (resilience_breaker_mode{mode=~"forced-open|disabled"}) == 1
        for: 1h
        labels: { severity: info }
        annotations:
          summary: 'The breaker {{ $labels.name }} has been left {{ $labels.mode }}.'

  - name: resilience-calls
    rules:
      - alert: ResilienceCallsFailing
        expr: |
          sum by (job, application, name) (rate(resilience_calls_total{outcome="failure"}[5m]))
            / sum by (job, application, name) (rate(resilience_calls_total{outcome!="refusal"}[5m])) > 0.1
          and sum by (job, application, name) (increase(resilience_calls_total{outcome="failure"}[5m])) >= 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ $labels.name }} fail.'

      - alert: ResilienceBulkheadFull
        expr: |
          sum by (job, application, name) (rate(resilience_refusals_total{reason="bulkhead_full"}[5m]))
            / sum by (job, application, name) (rate(resilience_calls_total[5m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'A bulkhead refuses {{ $value | humanizePercentage }} of the calls of {{ $labels.name }}.'

      - alert: ResilienceRetryBudgetSpent
        expr: sum by (job, application, name) (rate(resilience_retry_budget_refusals_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The retry budget of {{ $labels.name }} is spent, so failed attempts are not retried.'

      - alert: ResilienceBackgroundWorkDropped
        expr: sum by (job, application, method) (increase(resilience_background_drops_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.method }} has dropped background work.'

  - name: resilience-modules
    rules:
      - alert: ResilienceHostsEjected
        expr: max by (job, application, name) (resilience_hosts_ejected) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} hosts of {{ $labels.name }} are ejected.'

      - alert: ResilienceHostsPanic
        expr: max by (job, application, name) (resilience_hosts_panic) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'So few hosts of {{ $labels.name }} are in service that all are used.'

      - alert: ResilienceFleetDisconnected
        expr: count by (job, application) (resilience_fleet_connected == 0)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} replicas cannot reach Redis, so shared settings do not reach them.'

      - alert: ResilienceOutboxStalled
        expr: max by (job, application, consumer) (resilience_outbox_oldest_age_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A message for {{ $labels.consumer }} has waited {{ $value | humanizeDuration }}.'

      - alert: ResilienceOutboxDeadLetters
        expr: max by (job, application, consumer) (resilience_outbox_dead_letters) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} dead letters of {{ $labels.consumer }} wait for an operator.'

      # A message is unrouted if no consumer subscribed to its topic when it was added. The wait allows for a deploy.
      - alert: ResilienceOutboxUnrouted
        expr: min by (job, application) (resilience_outbox_unrouted) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} messages of the outbox have not been routed to a consumer.'

      - alert: ResilienceSagaStuck
        expr: max by (job, application) (resilience_sagas{status="stuck"}) > 0
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} sagas are stuck, and wait for an operator.'

      - alert: ResilienceCaptureLagging
        expr: max by (job, application, topic) (resilience_capture_lag_bytes) > 2^30
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The capture of {{ $labels.topic }} is {{ $value | humanize1024 }}B behind the log.'

      - alert: ResilienceTransactionsInDoubt
        expr: max by (job, application) (resilience_two_phase_in_doubt) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} prepared transactions are in doubt, and hold their locks.'

      - alert: ResilienceModuleReportsDown
        expr: count by (job, application) (resilience_module_reports_up == 0)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'On {{ $value }} replicas the gauges of optional modules are missing, so their alerts cannot fire.'
