apiVersion: v2
name: lifeboat
description: Fences a dead OpenStack compute host and restarts its servers elsewhere
version: 0.1.0
appVersion: 0.1.0
# For a disruption budget's unhealthyPodEvictionPolicy.
kubeVersion: ">=1.27.0-0"
