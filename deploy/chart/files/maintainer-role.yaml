# Creating a NodeMaintenance amounts to draining any node, so this joins no built-in role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podberth-maintainer
rules:
  - apiGroups: [podberth.dev]
    resources: [nodemaintenances]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [podberth.dev]
    resources: [nodemaintenances/status]
    verbs: [update]
  # For the checks before a drain.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
