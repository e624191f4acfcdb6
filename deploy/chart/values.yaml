image:
  # Build it with make image, push it to your registry, and name it here.
  repository: podberth
  # The default is the chart's appVersion. A digest takes precedence.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# Only monitor: no CRDs, no eviction or maintenance work, and none of their rights.
monitorOnly: false

# Run on the node's network, so that the controller starts when no pod address is left.
hostNetwork: false

monitor:
  interval: 30s
  # Write an Event when a finding appears or clears.
  events: true
  # Namespaces in which the logs of suspect CNI pods may be read, such as calico-system. They must exist.
  logNamespaces: [kube-system]
  # The cluster's pod ranges, where a managed control plane hides them.
  podRanges: []

cloud:
  # auto, aws, tencent, gcp, azure or none. Region, VPC and cluster come from the nodes unless set.
  provider: auto
  region: ""
  vpc: ""
  tkeCluster: ""
  interval: 5m

repair:
  # Repair stale endpoints unaided. This grants the rights to patch Services and to delete ended pods and Endpoints.
  staleEndpoints: false
  # Taint a node that gives out no IP addresses, and move its stuck pods. This grants the rights to patch nodes, to
  # evict pods, and to run test Jobs in this namespace.
  nodeAddresses: false
  maxNodes: 5
  maxNodesPerZone: 2
  testImage: busybox:1.37

# Give protected pods their responders, a surge and a traffic handover, whichever tool drains their node.
webhook:
  enabled: false
  # How long an eviction waits for a surge.
  maxWait: 10m
  # Left alone, beside Kubernetes' own namespaces and this one.
  excludeNamespaces: []
  # Without cert-manager, a Job makes a certificate for ten years.
  certManager:
    enabled: false
    # The default is a self-signed Issuer. Another must put its authority into ca.crt.
    issuerRef: {}

eviction:
  # crd, or native for lifecycle.k8s.io.
  api: crd
  # Namespaces whose pods may be migrated by a Job. They must exist.
  jobNamespaces: []

# What to do when a kubelet forgets a graceful shutdown: report, resume or off.
shutdownGuard: report

# Install and upgrade the CRDs. Those that `podberth install` made are left to it, and none is ever deleted.
installCRDs: true
# Install the roles for people and responders that take part in evictions.
installUserRoles: true

serviceAccount:
  create: true
  name: ""
  # The cloud identity, such as eks.amazonaws.com/role-arn or tke.cloud.tencent.com/role-arn.
  annotations: {}

ports:
  metrics: 9780
  health: 9781
  webhook: 9782

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Enough for 15,000 pods. Raise the memory in proportion for more.
resources:
  requests:
    cpu: 100m
    memory: 192Mi
  limits:
    memory: 384Mi

# The default is a class of the chart's own, which ranks above ordinary pods and preempts none.
priorityClassName: ""
createPriorityClass: true
# A PDB keeps one replica running, but blocks a drain of all the nodes on which the controller may run.
createDisruptionBudget: false
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Replaces the default, which spreads the replicas over nodes and zones.
affinity: {}
podAnnotations: {}
podLabels: {}
extraArgs: []
extraEnv: []
