apiVersion: v2
name: xrd-ha-app
description: Lifeboat in place of xrd-ha-app, with the values of that tool's chart
version: 0.1.0
appVersion: 0.1.0
dependencies:
  # As in xrd-ha-app's chart, so that an upgrade from it keeps the router.
  - {name: xrd-vrouter, alias: xrd, condition: xrd.enabled, version: "~1.0.6-0", repository: "https://ios-xr.github.io/xrd-helm"}
