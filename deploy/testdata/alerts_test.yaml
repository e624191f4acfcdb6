# Run by promtool test rules. Two replicas are the instances a and b.
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: only a zone that keeps falling fast runs out, across a change of leader
    interval: 1m
    input_series:
      - {series: 'podberth_zone_free_addresses{instance="a", zone="fast"}', values: '1000-2x59 stale'}
      - {series: 'podberth_zone_free_addresses{instance="b", zone="fast"}', values: '_x60 880-2x200'}
      - {series: 'podberth_zone_free_addresses{instance="a", zone="slow"}', values: '9000-2x260'}
      - {series: 'podberth_zone_free_addresses{instance="a", zone="stopped"}', values: '900x30 200x230'}
      - {series: 'podberth_zone_free_addresses{instance="a", zone="blocks"}', values: '9000x260'}
      - {series: 'podberth_zone_free_blocks{instance="a", zone="blocks"}', values: '400-1x260'}
      - {series: 'podberth_zone_prefix_nodes{instance="a", zone="blocks"}', values: '3x260'}
    alert_rule_test:
      - {eval_time: 50m, alertname: PodberthZoneRunningOut}
      - eval_time: 4h
        alertname: PodberthZoneRunningOut
        exp_alerts:
          - exp_labels: {severity: warning, zone: fast}
            exp_annotations:
              summary: A zone will run out of pod IP addresses within a day.
              description: At the rate of the last 6 hours, fast will run out of IP addresses or /28 blocks within a day.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#headroom-low
          - exp_labels: {severity: warning, zone: blocks}
            exp_annotations:
              summary: A zone will run out of pod IP addresses within a day.
              description: At the rate of the last 6 hours, blocks will run out of IP addresses or /28 blocks within a day.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#headroom-low
  - name: few blocks matter only under prefix delegation
    interval: 1m
    input_series:
      - {series: 'podberth_zone_free_blocks{zone="few"}', values: '2x20'}
      - {series: 'podberth_zone_prefix_nodes{zone="few"}', values: '5x20'}
      - {series: 'podberth_zone_free_blocks{zone="many"}', values: '40x20'}
      - {series: 'podberth_zone_prefix_nodes{zone="many"}', values: '5x20'}
      - {series: 'podberth_zone_free_blocks{zone="single"}', values: '0x20'}
      - {series: 'podberth_zone_prefix_nodes{zone="single"}', values: '0x20'}
    alert_rule_test:
      - {eval_time: 10m, alertname: PodberthFewFreeBlocks}
      - eval_time: 20m
        alertname: PodberthFewFreeBlocks
        exp_alerts:
          - exp_labels: {severity: warning, zone: few}
            exp_annotations:
              summary: A zone has few free /28 blocks.
              description: Free /28 blocks in few are down to 2, and each new node needs one.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#subnet-fragmented
  - name: pools fill by address, and cluster ranges by node range
    interval: 1m
    input_series:
      - {series: 'podberth_range_free_addresses{range="full", kind="ip-pool"}', values: '5x20'}
      - {series: 'podberth_range_addresses{range="full", kind="ip-pool"}', values: '100x20'}
      - {series: 'podberth_range_free_addresses{range="roomy", kind="ip-pool"}', values: '50x20'}
      - {series: 'podberth_range_addresses{range="roomy", kind="ip-pool"}', values: '100x20'}
      - {series: 'podberth_range_free_blocks{range="roomy", kind="ip-pool"}', values: '0x20'}
      - {series: 'podberth_range_blocks{range="roomy", kind="ip-pool"}', values: '4x20'}
      - {series: 'podberth_range_free_blocks{range="nodes", kind="cluster-range"}', values: '1x20'}
      - {series: 'podberth_range_blocks{range="nodes", kind="cluster-range"}', values: '16x20'}
    alert_rule_test:
      - eval_time: 20m
        alertname: PodberthPodRangeNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, range: full}
            exp_annotations:
              summary: A pod CIDR or IP pool is nearly full.
              description: Only 5% of full is free.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#headroom-low
          - exp_labels: {severity: warning, range: nodes}
            exp_annotations:
              summary: A pod CIDR or IP pool is nearly full.
              description: Only 6.25% of nodes is free.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#headroom-low
  - name: a finding is one alert through a handover, and a blip is none
    interval: 1m
    input_series:
      - {series: 'podberth_findings{instance="a", code="ip-leak", zone="z"}', values: '1x14 stale'}
      - {series: 'podberth_findings{instance="b", code="ip-leak", zone="z"}', values: '_x17 1x5 0x30'}
      - {series: 'podberth_findings{instance="a", code="route-missing", zone="z"}', values: '0 1 1 1 0x10'}
      - {series: 'podberth_findings{instance="a", code="drain-blocked"}', values: '1x40'}
    alert_rule_test:
      - {eval_time: 9m, alertname: PodberthFindingPersists}
      - eval_time: 16m
        alertname: PodberthFindingPersists
        exp_alerts:
          - exp_labels: {severity: critical, code: ip-leak, zone: z}
            exp_annotations:
              summary: A node or network problem has lasted 10 minutes.
              description: podberth finds ip-leak in z. Run podberth diagnose.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#ip-leak
      - eval_time: 20m
        alertname: PodberthFindingPersists
        exp_alerts:
          - exp_labels: {severity: critical, code: ip-leak, zone: z}
            exp_annotations:
              summary: A node or network problem has lasted 10 minutes.
              description: podberth finds ip-leak in z. Run podberth diagnose.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#ip-leak
      - eval_time: 35m
        alertname: PodberthFindingPersists
        exp_alerts:
          - exp_labels: {severity: warning, code: drain-blocked}
            exp_annotations:
              summary: A drain has been blocked for 30 minutes.
              description: podberth finds drain-blocked. Run podberth diagnose.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#drain-blocked
  - name: agents and undecided harm
    interval: 1m
    input_series:
      - {series: 'podberth_cni_agents_crash_looping{zone="z"}', values: '2x15'}
      - {series: 'podberth_cni_agents_crash_looping{zone="well"}', values: '0x15'}
      - {series: 'podberth_undecided{zone="z"}', values: '1x15'}
      - {series: 'podberth_undecided{zone="well"}', values: '0x15'}
    alert_rule_test:
      - {eval_time: 4m, alertname: PodberthCNIAgentCrashLooping}
      - eval_time: 6m
        alertname: PodberthCNIAgentCrashLooping
        exp_alerts:
          - exp_labels: {severity: critical, zone: z}
            exp_annotations:
              summary: A CNI agent is crash-looping.
              description: The CNI agent is crash-looping in z (2 affected). Run podberth diagnose.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#cni-agent-down
      - {eval_time: 6m, alertname: PodberthCauseUndecided}
      - eval_time: 12m
        alertname: PodberthCauseUndecided
        exp_alerts:
          - exp_labels: {severity: critical, zone: z}
            exp_annotations:
              summary: Pods have no network, and podberth cannot tell why.
              description: Pods in z have no network. Run podberth diagnose.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/monitoring.md#cause-undecided
  - name: budgets, drains and cordons
    interval: 1m
    input_series:
      - {series: 'podberth_risks{code="budget-undrainable"}', values: '1x70'}
      - {series: 'podberth_risks{code="cordon-forgotten", zone="z"}', values: '1x70'}
      - {series: 'podberth_risks{code="cordon-forgotten", zone="well"}', values: '0x70'}
      - {series: 'podberth_drain_oldest_age_seconds{state="Draining"}', values: '0+60x70'}
      - {series: 'podberth_drain_oldest_age_seconds{state="Drained"}', values: '90000x70'}
    alert_rule_test:
      - {eval_time: 59m, alertname: PodberthBudgetUndrainable}
      - {eval_time: 59m, alertname: PodberthDrainStalled}
      - {eval_time: 59m, alertname: PodberthCordonForgotten}
      - eval_time: 70m
        alertname: PodberthBudgetUndrainable
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A PodDisruptionBudget (PDB) can never allow an eviction.
              description: The next drain will get stuck. Run podberth diagnose to see which PDB it is.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#budget-undrainable
      - eval_time: 70m
        alertname: PodberthDrainStalled
        exp_alerts:
          - exp_labels: {severity: warning, state: Draining}
            exp_annotations:
              summary: A drain has not finished in an hour.
              description: A node has been Draining for 1h 10m 0s. Run podberth status to see what blocks it.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#drain-blocked
      - eval_time: 70m
        alertname: PodberthCordonForgotten
        exp_alerts:
          - exp_labels: {severity: warning, zone: z}
            exp_annotations:
              summary: A node is cordoned, and nobody is working on it.
              description: Run podberth status to see which node in z it is, and who cordoned it.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/runbook.md#cordon-forgotten
  - name: a cloud outage raises only the alert about the evidence
    interval: 1m
    input_series:
      - {series: 'podberth_leader', values: '1x240'}
      - {series: 'podberth_evidence_complete{source="kubernetes"}', values: '1x240'}
      - {series: 'podberth_evidence_complete{source="cloud"}', values: '1x119 0x120'}
      - {series: 'podberth_zone_free_addresses{zone="z"}', values: '500x119 stale'}
      - {series: 'podberth_zone_free_blocks{zone="z"}', values: '20x119 stale'}
      - {series: 'podberth_zone_prefix_nodes{zone="z"}', values: '3x240'}
    alert_rule_test:
      - {eval_time: 130m, alertname: PodberthEvidenceStale}
      - eval_time: 140m
        alertname: PodberthEvidenceStale
        exp_alerts:
          - exp_labels: {severity: warning, source: cloud}
            exp_annotations:
              summary: podberth cannot read everything that it needs from the cluster or the cloud.
              description: Reading from cloud has failed for 15 minutes, so other alerts may stay silent.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/monitoring.md#stale-evidence
    promql_expr_test:
      - {eval_time: 4h, expr: 'count_over_time(ALERTS{alertname!="PodberthEvidenceStale"}[4h])', exp_samples: []}
  - name: a standby alone is no exporter
    interval: 1m
    input_series:
      - {series: 'podberth_leader{instance="a"}', values: '1x9 stale'}
      - {series: 'podberth_leader{instance="b"}', values: '0x30'}
    alert_rule_test:
      - {eval_time: 15m, alertname: PodberthAbsent}
      - eval_time: 25m
        alertname: PodberthAbsent
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No podberth replica is monitoring.
              description: For 10 minutes, Prometheus has not scraped a podberth controller that is the leader.
              runbook_url: https://github.com/podberth/podberth/blob/main/docs/monitoring.md#exporter-absent
