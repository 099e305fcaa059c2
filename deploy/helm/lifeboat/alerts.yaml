# Alerts for every role. docs/runbook.md says what to do about each.
#
# The labels job and namespace tell one Lifeboat, with its replicas, from another. Alerts about the
# cloud drop instance, so that a change of leader does not start their wait afresh. None has a
# series for each host: a failed message bus is one alert, not thousands.
groups:
  - name: lifeboat
    rules:
      - alert: LifeboatAbsent
        expr: absent(lifeboat_build_info)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Prometheus hears from no Lifeboat."}
      - alert: LifeboatDown
        expr: up == 0 and on (job, instance) max_over_time(lifeboat_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Lifeboat at {{ $labels.instance }} does not answer."}
      - alert: LifeboatHung
        expr: lifeboat_live == 0 or lifeboat_status_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Lifeboat at {{ $labels.instance }} hangs, and must be restarted."}
      - alert: LifeboatNotReady
        expr: lifeboat_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Lifeboat at {{ $labels.instance }} is not ready; /readyz says why."}
      - alert: LifeboatReloadFailed
        expr: lifeboat_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Lifeboat at {{ $labels.instance }} refused its file, and may not start again."}
      - alert: LifeboatCheckTrouble
        expr: max by (job, namespace) (lifeboat_check_trouble) == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Not everything would recover; run lifeboat check."}
      - alert: LifeboatCheckStale
        expr: time() - min by (job, namespace) (lifeboat_check_timestamp_seconds) > 86400
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "No check has ended for over a day."}
      - alert: LifeboatNotificationsLost
        expr: sum by (job, namespace, webhook) (increase(lifeboat_webhook_events_total{result="dropped"}[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "Notifications for {{ $labels.webhook }} were dropped."}
      - alert: LifeboatDiskLow
        expr: lifeboat_store_disk_free_bytes < 100 * 2^20
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The disk of the store at {{ $labels.instance }} is nearly full."}

  - name: lifeboat-compute
    rules:
      - alert: LifeboatNoLeader
        expr: group by (job, namespace) (max_over_time(lifeboat_leader[1d])) unless on (job, namespace) lifeboat_leader == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No replica leads, so no failed host would be recovered."}
      - alert: LifeboatTwoLeaders
        expr: sum by (job, namespace) (lifeboat_leader unless on (job, instance) lifeboat_dry_run == 1) > 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} replicas lead at once."}
      - alert: LifeboatLeaderFlapping
        expr: max by (job, namespace) (changes(lifeboat_leader_term[30m])) > 4
        labels: {severity: warning}
        annotations: {summary: "The leader changed {{ $value }} times in 30 minutes."}
      - alert: LifeboatHeld
        # A leader that cannot work hands over, and its successor begins with the hold "starting".
        expr: group by (job, namespace, code) (max_over_time(lifeboat_holds{code!~"starting|rejoin-only"}[2m]))
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No failed host would be fenced: {{ $labels.code }}."}
      - alert: LifeboatLeftPaused
        expr: group by (job, namespace) (lifeboat_paused == 1 or lifeboat_host_paused or lifeboat_dry_run == 1 or lifeboat_holds{code="rejoin-only"})
        for: 4h
        labels: {severity: warning}
        annotations: {summary: "Lifeboat has been told for 4 hours to leave some or all hosts alone."}
      - alert: LifeboatWrongBMC
        expr: group by (job, namespace) (lifeboat_hosts_by_reason{code="wrong-bmc"} or lifeboat_warnings{code="wrong-bmc"})
        labels: {severity: critical}
        annotations: {summary: "A fence device is another machine's. Servers that were moved may run twice."}
      - alert: LifeboatHostFenced
        expr: sum by (job, namespace) (increase(lifeboat_phases_entered_total{phase="fenced"}[15m])) > 0
        labels: {severity: info}
        annotations: {summary: "A host failed and was fenced."}
      - alert: LifeboatFenceStuck
        expr: max by (job, namespace) (lifeboat_hosts{state="fencing"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Failed hosts that are not proven off, so that their servers stay down: {{ $value }}."}
      - alert: LifeboatRecoverySlow
        expr: sum by (job, namespace) (lifeboat_hosts{state=~"fenced|moving"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations: {summary: "Fenced hosts whose servers have not all moved: {{ $value }}."}
      - alert: LifeboatHostHeld
        expr: sum by (job, namespace) (lifeboat_hosts{state=~"suspect|held"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "Silent hosts that are not being recovered: {{ $value }}."}
      - alert: LifeboatHostDegraded
        expr: sum by (job, namespace) (lifeboat_hosts{state=~"degraded|unknown"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Hosts that are partly silent, or that Nova does not report: {{ $value }}."}
      - alert: LifeboatHostNotBack
        expr: sum by (job, namespace) (lifeboat_hosts{state=~"moved|rejoining|down"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Failed hosts that are not back in service: {{ $value }}."}
      - alert: LifeboatServersDown
        expr: sum by (job, namespace) (lifeboat_servers_by_reason{status=~"waiting|failed"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Servers that are down and cannot move: {{ $value }}."}
      - alert: LifeboatServersLeftDown
        # Without those that someone chose to leave.
        expr: sum by (job, namespace, code) (lifeboat_servers_by_reason{status="left", code!~"not-selected|in-place|recovery-action|owner-request|stopped"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Servers that wait for their host ({{ $labels.code }}): {{ $value }}."}
      - alert: LifeboatHostsUnprotected
        expr: sum by (job, namespace, code) (lifeboat_warnings{code=~"no-device|bmc-failing|runs-lifeboat"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Hosts that could not be fenced ({{ $labels.code }}): {{ $value }}."}
      - alert: LifeboatWarning
        # Without those that have an alert of their own, or that someone chose.
        expr: sum by (job, namespace, code) (lifeboat_warnings{code!~"no-device|bmc-failing|runs-lifeboat|wrong-bmc|reload-failed|not-selected"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "lifeboat status warns of {{ $labels.code }}."}
      - alert: LifeboatGuestKeepsCrashing
        expr: max by (job, namespace) (lifeboat_crashed_guests{state="given-up"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Guests that kept crashing, and are left down: {{ $value }}."}
      - alert: LifeboatPolicyRelaxed
        expr: max by (job, namespace) (lifeboat_relaxed_groups) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Server groups whose policy is still set aside: {{ $value }}."}
      - alert: LifeboatJobWaiting
        expr: max by (job, namespace) (lifeboat_job_servers{status="waiting"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Servers that planned work cannot move: {{ $value }}."}
      - alert: LifeboatPacketsRefused
        expr: sum by (job, namespace, kind, result) (rate(lifeboat_packets_total{result=~"unsigned|stale|unknown-source"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Hosts' {{ $labels.kind }} packets are refused as {{ $labels.result }}."}

  - name: lifeboat-router
    rules:
      - alert: LifeboatRouterUnheard
        # Longer than the 30 s that a router waits to dial again.
        expr: lifeboat_router_session_state{state="unknown"} == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not know the state of {{ $labels.session }}, so nothing would move to that router."}
      - alert: LifeboatRouterMoveStuck
        expr: lifeboat_router_actions_pending > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Addresses or routes that have not reached the master beside {{ $labels.instance }}: {{ $value }}."}
      - alert: LifeboatRouterCloudFailing
        expr: lifeboat_router_actions_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Calls from {{ $labels.instance }} to the cloud fail, so a failover may too."}
      - alert: LifeboatRouterContested
        expr: increase(lifeboat_router_failovers_total{outcome="repaired"}[10m]) > 3
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} keeps taking addresses back; both routers may be master."}
      - alert: LifeboatRouterFailedOver
        expr: increase(lifeboat_router_failovers_total{outcome="moved"}[15m]) > 0
        labels: {severity: info}
        annotations: {summary: "Addresses or routes moved to the router beside {{ $labels.instance }}."}

  - name: lifeboat-provision
    rules:
      - alert: LifeboatProvisionNoHolder
        expr: >-
          group by (job, namespace, address) (max_over_time(lifeboat_provision_holding[1d]))
          unless on (job, namespace, address) lifeboat_provision_holding == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No node holds {{ $labels.address }}, so no machine can boot from the network."}
      - alert: LifeboatProvisionTwoHolders
        expr: sum by (job, namespace, address) (lifeboat_provision_holding) > 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} nodes hold {{ $labels.address }}."}
      - alert: LifeboatProvisionServiceDown
        expr: min by (job, namespace, name) (lifeboat_provision_service_up) == 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "The holder of the provisioning address does not serve {{ $labels.name }}."}
      - alert: LifeboatProvisionFlapping
        expr: sum by (job, namespace) (increase(lifeboat_provision_handovers_total[30m])) > 4
        labels: {severity: warning}
        annotations: {summary: "The provisioning address keeps changing hands."}
      - alert: LifeboatProvisionProblem
        expr: lifeboat_provision_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "lifeboat status on {{ $labels.instance }} shows {{ $labels.code }}."}
