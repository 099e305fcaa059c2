#!/bin/sh
set -e
getent group lifeboat >/dev/null || groupadd --system lifeboat
getent passwd lifeboat >/dev/null ||
  useradd --system --gid lifeboat --home-dir /var/lib/lifeboat --no-create-home --shell /usr/sbin/nologin lifeboat
