#!/bin/sh
# An upgrade restarts what runs. Nothing is enabled or started: arming Lifeboat is the operator's act.
set -e
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  for unit in lifeboat.service lifeboat-provision.service; do
    # try-restart fails on a masked unit in older systemd. Nor may a failed start leave the package half installed.
    systemctl try-restart $unit || true
  done
fi
