# promtool test rules alerts_test.yaml
#
# Each alert is quiet at the first time, and fires at the second for job a alone. Job b is a near miss.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'lifeboat_build_info{job="a", instance="a1"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: LifeboatAbsent, eval_time: 9m}
      - alertname: LifeboatAbsent
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Prometheus hears from no Lifeboat."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_build_info{job="a", instance="a1"}', values: 1x4 stale}
      - {series: 'up{job="a", instance="a1"}', values: 1x4 0x60}
      - {series: 'up{job="a", instance="other"}', values: 0x60}
    alert_rule_test:
      - {alertname: LifeboatDown, eval_time: 6m}
      - alertname: LifeboatDown
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: a1}
            exp_annotations: {summary: "Lifeboat at a1 does not answer."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_live{job="a", instance="a1"}', values: 1x4 0x9}
      - {series: 'lifeboat_status_up{job="a", instance="a1"}', values: 1x4 0x9}
      - {series: 'lifeboat_live{job="b", instance="b1"}', values: 1x14}
      - {series: 'lifeboat_status_up{job="b", instance="b1"}', values: 1x7 0 1x5}
    alert_rule_test:
      - {alertname: LifeboatHung, eval_time: 6m}
      - alertname: LifeboatHung
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: a1}
            exp_annotations: {summary: "Lifeboat at a1 hangs, and must be restarted."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_ready{job="a", instance="a1"}', values: 0x20}
      - {series: 'lifeboat_ready{job="b", instance="b1"}', values: 0x5 1x14}
    alert_rule_test:
      - {alertname: LifeboatNotReady, eval_time: 9m}
      - alertname: LifeboatNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: a1}
            exp_annotations: {summary: "Lifeboat at a1 is not ready; /readyz says why."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_config_last_reload_successful{job="a", instance="a1"}', values: 0x9}
      - {series: 'lifeboat_config_last_reload_successful{job="b", instance="b1"}', values: 1x9}
    alert_rule_test:
      - {alertname: LifeboatReloadFailed, eval_time: 4m}
      - alertname: LifeboatReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: a1}
            exp_annotations: {summary: "Lifeboat at a1 refused its file, and may not start again."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_check_trouble{job="a", instance="a1"}', values: 1x40}
      - {series: 'lifeboat_check_trouble{job="a", instance="a2"}', values: 0x40}
      - {series: 'lifeboat_check_trouble{job="b", instance="b1"}', values: 0x40}
    alert_rule_test:
      - {alertname: LifeboatCheckTrouble, eval_time: 29m}
      - alertname: LifeboatCheckTrouble
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "Not everything would recover; run lifeboat check."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_check_timestamp_seconds{job="a", instance="a1"}', values: -86000x80}
      - {series: 'lifeboat_check_timestamp_seconds{job="b", instance="b1"}', values: 0+60x80}
    alert_rule_test:
      - {alertname: LifeboatCheckStale, eval_time: 60m}
      - alertname: LifeboatCheckStale
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "No check has ended for over a day."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_webhook_events_total{job="a", instance="a1", webhook="pager", result="dropped"}', values: 0x4 2x9}
      - {series: 'lifeboat_webhook_events_total{job="b", instance="b1", webhook="pager", result="sent"}', values: 0+1x14}
    alert_rule_test:
      - {alertname: LifeboatNotificationsLost, eval_time: 4m}
      - alertname: LifeboatNotificationsLost
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, webhook: pager}
            exp_annotations: {summary: "Notifications for pager were dropped."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_store_disk_free_bytes{job="a", instance="a1"}', values: 99000000x9}
      - {series: 'lifeboat_store_disk_free_bytes{job="b", instance="b1"}', values: 200000000x9}
    alert_rule_test:
      - {alertname: LifeboatDiskLow, eval_time: 4m}
      - alertname: LifeboatDiskLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: a1}
            exp_annotations: {summary: "The disk of the store at a1 is nearly full."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_leader{job="a", instance="a1"}', values: 1x4 stale}
      - {series: 'lifeboat_leader{job="b", instance="b1"}', values: 1x4 stale}
      - {series: 'lifeboat_leader{job="b", instance="b2"}', values: 0x5 1x60}
    alert_rule_test:
      - {alertname: LifeboatNoLeader, eval_time: 6m}
      - alertname: LifeboatNoLeader
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: "No replica leads, so no failed host would be recovered."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_leader{job="a", instance="a1"}', values: 1x9}
      - {series: 'lifeboat_leader{job="a", instance="a2"}', values: 0x1 1x8}
      - {series: 'lifeboat_leader{job="b", instance="b1"}', values: 1x9}
      - {series: 'lifeboat_leader{job="b", instance="b2"}', values: 1x9}
      - {series: 'lifeboat_dry_run{job="b", instance="b2"}', values: 1x9}
    alert_rule_test:
      - {alertname: LifeboatTwoLeaders, eval_time: 3m}
      - alertname: LifeboatTwoLeaders
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: "2 replicas lead at once."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_leader_term{job="a", instance="a1"}', values: 1+1x9}
      - {series: 'lifeboat_leader_term{job="b", instance="b1"}', values: 0 700x3 701x5}
    alert_rule_test:
      - {alertname: LifeboatLeaderFlapping, eval_time: 4m}
      - alertname: LifeboatLeaderFlapping
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "The leader changed 6 times in 30 minutes."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_holds{job="a", instance="a1", code="nova-unreachable"}', values: 1x2 stale}
      - {series: 'lifeboat_holds{job="a", instance="a2", code="nova-unreachable"}', values: _x4 1x9}
      - {series: 'lifeboat_holds{job="b", instance="b1", code="rejoin-only"}', values: 1x9}
      - {series: 'lifeboat_holds{job="b", instance="b1", code="isolated"}', values: _ 1 1 stale}
    alert_rule_test:
      - {alertname: LifeboatHeld, eval_time: 4m}
      - alertname: LifeboatHeld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, code: nova-unreachable}
            exp_annotations: {summary: "No failed host would be fenced: nova-unreachable."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_paused{job="a", instance="a1"}', values: 1x120 0x130}
      - {series: 'lifeboat_host_paused{job="a", instance="a1", host="c1"}', values: _x100 1x150}
      - {series: 'lifeboat_paused{job="b", instance="b1"}', values: 0x250}
      - {series: 'lifeboat_dry_run{job="b", instance="b1"}', values: 0x250}
    alert_rule_test:
      - {alertname: LifeboatLeftPaused, eval_time: 239m}
      - alertname: LifeboatLeftPaused
        eval_time: 241m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "Lifeboat has been told for 4 hours to leave some or all hosts alone."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_hosts_by_reason{job="a", instance="a1", state="held", code="wrong-bmc"}', values: _x2 1x5}
      - {series: 'lifeboat_warnings{job="b", instance="b1", code="bmc-failing"}', values: 1x9}
    alert_rule_test:
      - {alertname: LifeboatWrongBMC, eval_time: 1m}
      - alertname: LifeboatWrongBMC
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: "A fence device is another machine's. Servers that were moved may run twice."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_phases_entered_total{job="a", instance="a1", phase="fenced"}', values: 0x2 1x9}
      - {series: 'lifeboat_phases_entered_total{job="b", instance="b1", phase="suspect"}', values: 0x2 1x9}
    alert_rule_test:
      - {alertname: LifeboatHostFenced, eval_time: 2m}
      - alertname: LifeboatHostFenced
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: info, job: a}
            exp_annotations: {summary: "A host failed and was fenced."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_hosts{job="a", instance="a1", state="fencing"}', values: 2x2 stale}
      - {series: 'lifeboat_hosts{job="a", instance="a2", state="fencing"}', values: _x3 2x9}
      - {series: 'lifeboat_hosts{job="b", instance="b1", state="fencing"}', values: 1x2 0x9}
    alert_rule_test:
      - {alertname: LifeboatFenceStuck, eval_time: 4m}
      - alertname: LifeboatFenceStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: "Failed hosts that are not proven off, so that their servers stay down: 2."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_hosts{job="a", instance="a1", state="fenced"}', values: 1x4 0x20}
      - {series: 'lifeboat_hosts{job="a", instance="a1", state="moving"}', values: 0x4 1x20}
      - {series: 'lifeboat_hosts{job="b", instance="b1", state="moved"}', values: 1x20}
    alert_rule_test:
      - {alertname: LifeboatRecoverySlow, eval_time: 14m}
      - alertname: LifeboatRecoverySlow
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: "Fenced hosts whose servers have not all moved: 1."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_hosts{job="a", instance="a1", state="held"}', values: 3000x20}
      - {series: 'lifeboat_hosts{job="b", instance="b1", state="suspect"}', values: 1x5 0x14}
    alert_rule_test:
      - {alertname: LifeboatHostHeld, eval_time: 9m}
      - alertname: LifeboatHostHeld
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: "Silent hosts that are not being recovered: 3000."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_hosts{job="a", instance="a1", state="degraded"}', values: 1x20}
      - {series: 'lifeboat_hosts{job="b", instance="b1", state="disabled"}', values: 1x20}
    alert_rule_test:
      - {alertname: LifeboatHostDegraded, eval_time: 9m}
      - alertname: LifeboatHostDegraded
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "Hosts that are partly silent, or that Nova does not report: 1."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_hosts{job="a", instance="a1", state="moved"}', values: 1x70}
      - {series: 'lifeboat_hosts{job="b", instance="b1", state="rejoining"}', values: 1x10 0x60}
    alert_rule_test:
      - {alertname: LifeboatHostNotBack, eval_time: 59m}
      - alertname: LifeboatHostNotBack
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "Failed hosts that are not back in service: 1."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_servers_by_reason{job="a", instance="a1", status="waiting", code="no-room"}', values: 3x9}
      - {series: 'lifeboat_servers_by_reason{job="a", instance="a1", status="failed", code="gave-up"}', values: 1x9}
      - {series: 'lifeboat_servers_by_reason{job="b", instance="b1", status="moved", code="moved"}', values: 5x9}
    alert_rule_test:
      - {alertname: LifeboatServersDown, eval_time: 4m}
      - alertname: LifeboatServersDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: "Servers that are down and cannot move: 4."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_servers_by_reason{job="a", instance="a1", status="left", code="local-disk"}', values: 2x20}
      - {series: 'lifeboat_servers_by_reason{job="b", instance="b1", status="left", code="not-selected"}', values: 2x20}
    alert_rule_test:
      - {alertname: LifeboatServersLeftDown, eval_time: 14m}
      - alertname: LifeboatServersLeftDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, code: local-disk}
            exp_annotations: {summary: "Servers that wait for their host (local-disk): 2."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_warnings{job="a", instance="a1", code="bmc-failing"}', values: 40x20}
      - {series: 'lifeboat_warnings{job="b", instance="b1", code="not-selected"}', values: 9x20}
    alert_rule_test:
      - {alertname: LifeboatHostsUnprotected, eval_time: 14m}
      - alertname: LifeboatHostsUnprotected
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, code: bmc-failing}
            exp_annotations: {summary: "Hosts that could not be fenced (bmc-failing): 40."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_warnings{job="a", instance="a1", code="no-probe"}', values: 1x40}
      - {series: 'lifeboat_warnings{job="b", instance="b1", code="bmc-failing"}', values: 1x40}
    alert_rule_test:
      - {alertname: LifeboatWarning, eval_time: 29m}
      - alertname: LifeboatWarning
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, code: no-probe}
            exp_annotations: {summary: "lifeboat status warns of no-probe."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_crashed_guests{job="a", instance="a1", state="given-up"}', values: 1x9}
      - {series: 'lifeboat_crashed_guests{job="b", instance="b1", state="restarting"}', values: 1x9}
    alert_rule_test:
      - {alertname: LifeboatGuestKeepsCrashing, eval_time: 1m}
      - alertname: LifeboatGuestKeepsCrashing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "Guests that kept crashing, and are left down: 1."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_relaxed_groups{job="a", instance="a1"}', values: 1x70}
      - {series: 'lifeboat_relaxed_groups{job="b", instance="b1"}', values: 1x5 0x65}
    alert_rule_test:
      - {alertname: LifeboatPolicyRelaxed, eval_time: 59m}
      - alertname: LifeboatPolicyRelaxed
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "Server groups whose policy is still set aside: 1."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_job_servers{job="a", instance="a1", status="waiting"}', values: 2x70}
      - {series: 'lifeboat_job_servers{job="b", instance="b1", status="queued"}', values: 2x70}
    alert_rule_test:
      - {alertname: LifeboatJobWaiting, eval_time: 59m}
      - alertname: LifeboatJobWaiting
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "Servers that planned work cannot move: 2."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_packets_total{job="a", instance="a1", kind="heartbeat", result="stale"}', values: 0+2x30}
      - {series: 'lifeboat_packets_total{job="b", instance="b1", kind="heartbeat", result="accepted"}', values: 0+2x30}
      - {series: 'lifeboat_packets_total{job="b", instance="b1", kind="heartbeat", result="unsigned"}', values: 0 1x29}
    alert_rule_test:
      - {alertname: LifeboatPacketsRefused, eval_time: 15m}
      - alertname: LifeboatPacketsRefused
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, kind: heartbeat, result: stale}
            exp_annotations: {summary: "Hosts' heartbeat packets are refused as stale."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_router_session_state{job="a", instance="a1", session="VI_1", state="unknown"}', values: 1x9}
      - {series: 'lifeboat_router_session_state{job="b", instance="b1", session="VI_1", state="unknown"}', values: 0 0 0 1 0x5}
    alert_rule_test:
      - {alertname: LifeboatRouterUnheard, eval_time: 1m}
      - alertname: LifeboatRouterUnheard
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: a1, session: VI_1, state: unknown}
            exp_annotations: {summary: "a1 does not know the state of VI_1, so nothing would move to that router."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_router_actions_pending{job="a", instance="a1"}', values: 0 2x5}
      - {series: 'lifeboat_router_actions_pending{job="b", instance="b1"}', values: 0 0 2 0x3}
    alert_rule_test:
      - {alertname: LifeboatRouterMoveStuck, eval_time: 1m}
      - alertname: LifeboatRouterMoveStuck
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: a1}
            exp_annotations: {summary: "Addresses or routes that have not reached the master beside a1: 2."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_router_actions_failing{job="a", instance="a1"}', values: 1x9}
      - {series: 'lifeboat_router_actions_failing{job="b", instance="b1"}', values: 1x2 0x6}
    alert_rule_test:
      - {alertname: LifeboatRouterCloudFailing, eval_time: 4m}
      - alertname: LifeboatRouterCloudFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: a1}
            exp_annotations: {summary: "Calls from a1 to the cloud fail, so a failover may too."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_router_failovers_total{job="a", instance="a1", outcome="repaired"}', values: 0x4 6+6x5}
      - {series: 'lifeboat_router_failovers_total{job="b", instance="b1", outcome="repaired"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: LifeboatRouterContested, eval_time: 4m}
      - alertname: LifeboatRouterContested
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: a1, outcome: repaired}
            exp_annotations: {summary: "a1 keeps taking addresses back; both routers may be master."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_router_failovers_total{job="a", instance="a1", outcome="moved"}', values: 0x2 1x5}
      - {series: 'lifeboat_router_failovers_total{job="b", instance="b1", outcome="unchanged"}', values: 0x2 1x5}
    alert_rule_test:
      - {alertname: LifeboatRouterFailedOver, eval_time: 2m}
      - alertname: LifeboatRouterFailedOver
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: info, job: a, instance: a1, outcome: moved}
            exp_annotations: {summary: "Addresses or routes moved to the router beside a1."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_provision_holding{job="a", instance="a1", address="172.22.0.3/24"}', values: 1x4 stale}
      - {series: 'lifeboat_provision_holding{job="a", instance="a2", address="172.22.0.3/24"}', values: 0x20}
      - {series: 'lifeboat_provision_holding{job="b", instance="b1", address="172.22.0.3/24"}', values: 1x4 stale}
      - {series: 'lifeboat_provision_holding{job="b", instance="b2", address="172.22.0.3/24"}', values: 0x5 1x14}
    alert_rule_test:
      - {alertname: LifeboatProvisionNoHolder, eval_time: 6m}
      - alertname: LifeboatProvisionNoHolder
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, address: 172.22.0.3/24}
            exp_annotations: {summary: "No node holds 172.22.0.3/24, so no machine can boot from the network."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_provision_holding{job="a", instance="a1", address="172.22.0.3/24"}', values: 1x9}
      - {series: 'lifeboat_provision_holding{job="a", instance="a2", address="172.22.0.3/24"}', values: 0 1x8}
      - {series: 'lifeboat_provision_holding{job="b", instance="b1", address="172.22.0.3/24"}', values: 1x4 0x4}
      - {series: 'lifeboat_provision_holding{job="b", instance="b2", address="172.22.0.3/24"}', values: 0x3 1x5}
    alert_rule_test:
      - {alertname: LifeboatProvisionTwoHolders, eval_time: 2m}
      - alertname: LifeboatProvisionTwoHolders
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, address: 172.22.0.3/24}
            exp_annotations: {summary: "2 nodes hold 172.22.0.3/24."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_provision_service_up{job="a", instance="a1", kind="dhcp", name="dnsmasq"}', values: 0x20}
      - {series: 'lifeboat_provision_service_up{job="b", instance="b1", kind="image", name="ipa"}', values: 0x3 1x16}
    alert_rule_test:
      - {alertname: LifeboatProvisionServiceDown, eval_time: 9m}
      - alertname: LifeboatProvisionServiceDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, name: dnsmasq}
            exp_annotations: {summary: "The holder of the provisioning address does not serve dnsmasq."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_provision_handovers_total{job="a", instance="a1", cause="expired"}', values: 0+1x9}
      - {series: 'lifeboat_provision_handovers_total{job="b", instance="b1", cause="released"}', values: 0 1x8}
    alert_rule_test:
      - {alertname: LifeboatProvisionFlapping, eval_time: 2m}
      - alertname: LifeboatProvisionFlapping
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "The provisioning address keeps changing hands."}
  - interval: 1m
    input_series:
      - {series: 'lifeboat_provision_problems{job="a", instance="a1", code="no-gate"}', values: 1x20}
      - {series: 'lifeboat_provision_problems{job="b", instance="b1", code="store"}', values: 1x3 stale}
    alert_rule_test:
      - {alertname: LifeboatProvisionProblem, eval_time: 9m}
      - alertname: LifeboatProvisionProblem
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: a1, code: no-gate}
            exp_annotations: {summary: "lifeboat status on a1 shows no-gate."}
