# Prometheus 2.42 or later. Every rule takes the max over replicas, so that a change of leader neither
# doubles a figure nor makes a new alert, and keep_firing_for bridges a handover or one failed reading.
groups:
  - name: podberth.capacity
    rules:
      - record: zone:podberth_free_addresses:max
        expr: max by (cluster, zone) (podberth_zone_free_addresses)
      # Blocks matter only in a zone whose nodes take them.
      - record: zone:podberth_free_blocks:max
        expr: max by (cluster, zone) (podberth_zone_free_blocks and podberth_zone_prefix_nodes > 0)
      # It needs a present figure, an hour of history, and a fall that has not stopped.
      - alert: PodberthZoneRunningOut
        expr: |
          (
            predict_linear(zone:podberth_free_addresses:max[6h], 86400) < 0
            and zone:podberth_free_addresses:max
            and zone:podberth_free_addresses:max offset 1h
            and delta(zone:podberth_free_addresses:max[2h]) < 0
          )
          or
          (
            predict_linear(zone:podberth_free_blocks:max[6h], 86400) < 0
            and zone:podberth_free_blocks:max
            and zone:podberth_free_blocks:max offset 1h
            and delta(zone:podberth_free_blocks:max[2h]) < 0
          )
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: A zone will run out of pod IP addresses within a day.
          description: At the rate of the last 6 hours, {{ $labels.zone }} will run out of IP addresses or /28 blocks within a day.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#headroom-low
      - alert: PodberthFewFreeBlocks
        expr: zone:podberth_free_blocks:max < 4
        for: 15m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: A zone has few free /28 blocks.
          description: Free /28 blocks in {{ $labels.zone }} are down to {{ $value }}, and each new node needs one.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#subnet-fragmented
      - alert: PodberthPodRangeNearlyFull
        expr: |
          max by (cluster, range) (
            podberth_range_free_addresses{kind="ip-pool"} / podberth_range_addresses
            or podberth_range_free_blocks{kind="cluster-range"} / podberth_range_blocks
          ) < 0.1
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A pod CIDR or IP pool is nearly full.
          description: Only {{ $value | humanizePercentage }} of {{ $labels.range }} is free.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#headroom-low
  - name: podberth.findings
    rules:
      - alert: PodberthFindingPersists
        expr: max by (cluster, code, zone) (podberth_findings{code!="drain-blocked"}) > 0
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: A node or network problem has lasted 10 minutes.
          description: podberth finds {{ $labels.code }}{{ with $labels.zone }} in {{ . }}{{ end }}. Run podberth diagnose.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#{{ $labels.code }}
      # A blocked drain harms no running pod.
      - alert: PodberthFindingPersists
        expr: max by (cluster, code, zone) (podberth_findings{code="drain-blocked"}) > 0
        for: 30m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A drain has been blocked for 30 minutes.
          description: podberth finds {{ $labels.code }}{{ with $labels.zone }} in {{ . }}{{ end }}. Run podberth diagnose.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#drain-blocked
      - alert: PodberthCauseUndecided
        expr: max by (cluster, zone) (podberth_undecided) > 0
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: Pods have no network, and podberth cannot tell why.
          description: Pods{{ with $labels.zone }} in {{ . }}{{ end }} have no network. Run podberth diagnose.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/monitoring.md#cause-undecided
      - alert: PodberthCNIAgentCrashLooping
        expr: max by (cluster, zone) (podberth_cni_agents_crash_looping) > 0
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: A CNI agent is crash-looping.
          description: The CNI agent is crash-looping{{ with $labels.zone }} in {{ . }}{{ end }} ({{ $value }} affected). Run podberth diagnose.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#cni-agent-down
  - name: podberth.drains
    rules:
      - alert: PodberthBudgetUndrainable
        expr: max by (cluster) (podberth_risks{code="budget-undrainable"}) > 0
        for: 1h
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A PodDisruptionBudget (PDB) can never allow an eviction.
          description: The next drain will get stuck. Run podberth diagnose to see which PDB it is.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#budget-undrainable
      - alert: PodberthDrainStalled
        expr: max by (cluster, state) (podberth_drain_oldest_age_seconds{state=~"Draining|Stopped"}) > 3600
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A drain has not finished in an hour.
          description: A node has been {{ $labels.state }} for {{ $value | humanizeDuration }}. Run podberth status to see what blocks it.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#drain-blocked
      - alert: PodberthCordonForgotten
        expr: max by (cluster, zone) (podberth_risks{code="cordon-forgotten"}) > 0
        for: 1h
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A node is cordoned, and nobody is working on it.
          description: Run podberth status to see which node{{ with $labels.zone }} in {{ . }}{{ end }} it is, and who cordoned it.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#cordon-forgotten
  - name: podberth.itself
    rules:
      - alert: PodberthEvidenceStale
        expr: max by (cluster, source) (podberth_evidence_complete) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: podberth cannot read everything that it needs from the cluster or the cloud.
          description: Reading from {{ $labels.source }} has failed for 15 minutes, so other alerts may stay silent.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/monitoring.md#stale-evidence
      - alert: PodberthAbsent
        expr: absent(podberth_leader == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No podberth replica is monitoring.
          description: For 10 minutes, Prometheus has not scraped a podberth controller that is the leader.
          runbook_url: https://github.com/podberth/podberth/blob/main/docs/monitoring.md#exporter-absent
