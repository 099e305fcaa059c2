#!/bin/sh
# The store and its user stay even on purge: it may hold the only proof of a fence.
set -e
if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi
