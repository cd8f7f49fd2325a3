rule_files: [../../units/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: stuck, with and without waiters
    interval: 1m
    input_series:
      - series: 'memgov_gate_stuck{cgroup="/a\"b\\c\n\x1b[31m"}'
        values: 1x10
      - series: 'memgov_gate_waiting_requests{cgroup="/a\"b\\c\n\x1b[31m"}'
        values: 0 0 0 0 3x6
    alert_rule_test:
      - { eval_time: 3m, alertname: MemgovGateStuck, exp_alerts: [] }
      - eval_time: 7m
        alertname: MemgovGateStuck
        exp_alerts:
          - exp_labels: { severity: critical, cgroup: "/a\"b\\c\n\e[31m" }
            exp_annotations: { summary: "Work waits behind the stuck gate of /a\"b\\c\n\e[31m" }

  - name: a long wait, whichever lane is oldest
    interval: 1m
    input_series:
      - series: 'memgov_pool_oldest_wait_seconds{pool="job",lane="x\"\\\n\x1b"}'
        values: 500 560 620 stale
      - series: 'memgov_pool_oldest_wait_seconds{pool="job",lane="other"}'
        values: _ _ _ 650 710
    alert_rule_test:
      - { eval_time: 1m, alertname: MemgovLongWait, exp_alerts: [] }
      - eval_time: 3m
        alertname: MemgovLongWait
        exp_alerts:
          - exp_labels: { severity: warning, pool: job }
            exp_annotations: { summary: A request has waited over ten minutes in the pool job }

  - name: kills, a leaker, degradation and silence
    interval: 1m
    input_series:
      - { series: 'memgov_limit_oom_kills_total{kind="host"}', values: 4 4 4 5x20 }
      - { series: 'memgov_actions_total{action="stuck"}', values: 0 0 0 1x20 }
      - { series: 'memgov_actions_total{action="kill"}', values: 0 0 0 1x20 }
      - { series: memgov_degraded, values: 0 1x20 }
      - { series: 'up{job="memgov"}', values: 1 1 0x20 }
    alert_rule_test:
      - { eval_time: 2m, alertname: MemgovOomKills, exp_alerts: [] }
      - eval_time: 4m
        alertname: MemgovOomKills
        exp_alerts:
          - exp_labels: { severity: warning, kind: host }
            exp_annotations: { summary: The kernel has killed for lack of memory }
      - { eval_time: 20m, alertname: MemgovOomKills, exp_alerts: [] }
      - eval_time: 4m
        alertname: MemgovWorkloadStuck
        exp_alerts:
          - exp_labels: { severity: critical, action: stuck }
            exp_annotations: { summary: A workload has filled its limit and keeps growing }
      - eval_time: 4m
        alertname: MemgovEndedRunaway
        exp_alerts:
          - exp_labels: { severity: warning, action: kill }
            exp_annotations: { summary: memgov has ended a process that ran away }
      - { eval_time: 9m, alertname: MemgovDegraded, exp_alerts: [] }
      - eval_time: 12m
        alertname: MemgovDegraded
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: memgov is degraded or bypassed }
      - eval_time: 5m
        alertname: MemgovDown
        exp_alerts:
          - exp_labels: { severity: critical, job: memgov }
            exp_annotations: { summary: memgovd does not answer }
