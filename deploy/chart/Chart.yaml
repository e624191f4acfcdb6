apiVersion: v2
name: podberth
description: Monitors pod addresses and endpoints, and runs graceful evictions and node maintenance
type: application
version: 0.1.0
appVersion: "0.1.0"
home: https://github.com/podberth/podberth
annotations:
  licenses: Apache-2.0
