#!/bin/sh
# dpkg passes the action, and rpm the number of versions that will remain.
set -e
case $1 in
remove | 0)
  if command -v systemctl >/dev/null; then systemctl disable lifeboat.service lifeboat-provision.service || true; fi
  if [ -d /run/systemd/system ]; then systemctl stop lifeboat.service lifeboat-provision.service; fi
  ;;
esac
