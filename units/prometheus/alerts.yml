# Each alert's first step is `memgovctl why` on that host. See docs/paged.md.
groups:
  - name: memgov
    rules:
      - alert: MemgovGateStuck
        expr: memgov_gate_stuck == 1 and memgov_gate_waiting_requests > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Work waits behind the stuck gate of {{ $labels.cgroup }}"

      - alert: MemgovWorkloadStuck
        expr: increase(memgov_actions_total{action="stuck"}[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "A workload has filled its limit and keeps growing"

      - alert: MemgovLongWait
        expr: max by (job, instance, pool) (memgov_pool_oldest_wait_seconds) > 600
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A request has waited over ten minutes in the pool {{ $labels.pool }}"

      # By the host, since a cgroup's series may be gone with its victim before the next scrape.
      - alert: MemgovOomKills
        expr: increase(memgov_limit_oom_kills_total{kind="host"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The kernel has killed for lack of memory"

      - alert: MemgovEndedRunaway
        expr: increase(memgov_actions_total{action="kill"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "memgov has ended a process that ran away"

      - alert: MemgovDegraded
        expr: memgov_degraded == 1 or memgov_bypass == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "memgov is degraded or bypassed"

      - alert: MemgovDown
        expr: up{job="memgov"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "memgovd does not answer"
