#!/bin/sh
# An upgrade restarts what runs. Nothing is enabled or started: arming Lifeboat is the operator's act.
set -e
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart lifeboat.service lifeboat-provision.service
fi
