# What the lab's kubelets do. The annotations are set by the options in build.go.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: bare-node-registers
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
    - {key: '.status.conditions', operator: DoesNotExist}
  next:
    statusTemplate: |
      conditions:
      - {type: Ready, status: "True", reason: KubeletReady, lastHeartbeatTime: {{ Now | Quote }}, lastTransitionTime: {{ Now | Quote }} }
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-starts
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - {key: '.metadata.annotations["lab.podberth.dev/manual"]', operator: DoesNotExist}
    - {key: '.metadata.deletionTimestamp', operator: DoesNotExist}
    - {key: '.status.startTime', operator: DoesNotExist}
    - {key: '.status.phase', operator: In, values: [Pending]}
  next:
    statusTemplate: |
      {{ $now := Now | Quote }}
      {{ $slow := and .metadata.annotations (index .metadata.annotations "lab.podberth.dev/ready-after") }}
      {{ $host := index (NodeIPsWith .spec.nodeName) 0 | Quote }}
      {{ $ip := index (PodIPsWith .spec.nodeName (or .spec.hostNetwork false) .metadata.uid .metadata.name .metadata.namespace) 0 | Quote }}
      phase: Running
      startTime: {{ $now }}
      hostIP: {{ $host }}
      podIP: {{ $ip }}
      podIPs: [{ip: {{ $ip }} }]
      conditions:
      - {type: PodScheduled, status: "True", lastTransitionTime: {{ $now }} }
      - {type: PodReadyToStartContainers, status: "True", lastTransitionTime: {{ $now }} }
      - {type: Initialized, status: "True", lastTransitionTime: {{ $now }} }
      {{ if $slow }}
      - {type: ContainersReady, status: "False", reason: ContainersNotReady, lastTransitionTime: {{ $now }} }
      - {type: Ready, status: "False", reason: ContainersNotReady, message: warming up, lastTransitionTime: {{ $now }} }
      {{ else }}
      - {type: ContainersReady, status: "True", lastTransitionTime: {{ $now }} }
      - {type: Ready, status: "True", lastTransitionTime: {{ $now }} }
      {{ end }}
      containerStatuses:
      {{ range .spec.containers }}
      - {name: {{ Quote .name }}, image: {{ Quote .image }}, started: true, ready: {{ not $slow }}, state: {running: {startedAt: {{ $now }} } } }
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: slow-pod-becomes-ready
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - {key: '.metadata.annotations["lab.podberth.dev/manual"]', operator: DoesNotExist}
    - {key: '.metadata.deletionTimestamp', operator: DoesNotExist}
    - {key: '.status.conditions.[] | select(.type == "Ready") | .message', operator: In, values: [warming up]}
  delay:
    durationMilliseconds: 0
    durationFrom: {expressionFrom: '.metadata.annotations["lab.podberth.dev/ready-after"]'}
  next:
    statusTemplate: |
      {{ $now := Now | Quote }}
      conditions:
      {{ range .status.conditions }}
      {{ if or (eq .type "Ready") (eq .type "ContainersReady") }}
      - {type: {{ .type }}, status: "True", lastTransitionTime: {{ $now }} }
      {{ else }}
      - {{ toJson . }}
      {{ end }}
      {{ end }}
      containerStatuses:
      {{ range .status.containerStatuses }}
      - {name: {{ Quote .name }}, image: {{ Quote .image }}, started: true, ready: true, state: {{ toJson .state }} }
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-exits
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - {key: '.metadata.annotations["lab.podberth.dev/manual"]', operator: DoesNotExist}
    - {key: '.metadata.annotations["lab.podberth.dev/exit-after"]', operator: Exists}
    - {key: '.metadata.deletionTimestamp', operator: DoesNotExist}
    - {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: In, values: ["True"]}
  delay:
    durationMilliseconds: 0
    durationFrom: {expressionFrom: '.metadata.annotations["lab.podberth.dev/exit-after"]'}
  next:
    statusTemplate: |
      {{ $now := Now | Quote }}
      {{ $code := or (index .metadata.annotations "lab.podberth.dev/exit-code") "0" }}
      phase: {{ if eq $code "0" }}Succeeded{{ else }}Failed{{ end }}
      conditions:
      - {type: PodScheduled, status: "True", lastTransitionTime: {{ Quote .status.startTime }} }
      - {type: ContainersReady, status: "False", reason: PodCompleted, lastTransitionTime: {{ $now }} }
      - {type: Ready, status: "False", reason: PodCompleted, lastTransitionTime: {{ $now }} }
      containerStatuses:
      {{ range .spec.containers }}
      - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: false, state: {terminated: {exitCode: {{ $code }}, finishedAt: {{ $now }} } } }
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: deleted-pod-stops
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - {key: '.metadata.deletionTimestamp', operator: Exists}
    # kwok deletes by name. Its own deletion shows as one more update, and acting
    # on that would take a StatefulSet's successor.
    - {key: '.metadata.deletionGracePeriodSeconds | tostring', operator: NotIn, values: ["0"]}
  delay:
    durationMilliseconds: 20
    durationFrom: {expressionFrom: '.metadata.annotations["lab.podberth.dev/stop-after"]'}
  next:
    delete: true
