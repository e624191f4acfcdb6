# Roles for the people and programs that take part in evictions. The controller's own are in the chart.
---
# Creating a request amounts to evicting any pod of the namespace, so this joins only the built-in
# roles that can create pods/eviction already. Bind it per namespace, and only to such subjects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podberth-requester
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [lifecycle.podberth.dev]
    resources: [evictionrequests]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [lifecycle.podberth.dev]
    resources: [evictions]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podberth-eviction-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [lifecycle.podberth.dev]
    resources: [evictionrequests, evictions]
    verbs: [get, list, watch]
---
# Responders' names are not authenticated: whoever holds this can speak for any responder in the
# namespace. It joins no built-in role. Bind it to a responder's service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podberth-responder
rules:
  - apiGroups: [lifecycle.podberth.dev, lifecycle.k8s.io]
    resources: [evictions]
    verbs: [get, list, watch]
  - apiGroups: [lifecycle.podberth.dev, lifecycle.k8s.io]
    resources: [evictions/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
---
# One Lease tells commands whether a controller runs, and on which API.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podberth-discovery
  namespace: kube-public
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [podberth-eviction]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podberth-discovery
  namespace: kube-public
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podberth-discovery
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
