capturedAt: "2026-12-25T17:07:42Z"
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-25T17:07:33Z"
    labels:
      kubernetes.io/metadata.name: command-drain
    name: command-drain
    uid: 215cdb2b-0621-4f1b-96a7-6acf0de5d979
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      node.alpha.kubernetes.io/ttl: "0"
      podberth.dev/claim: '{"version":1,"holder":"laptop-fzwvbcvr","host":"laptop","pid":28173,"renewed":"2026-12-25T17:07:36Z"}'
      podberth.dev/maintenance: '{"version":1,"nodeUID":"d33b0bc9-42fe-4130-809e-419d18340415","cordoned":true,"holds":[{"name":"drain-d15029b3f8","source":"drain","order":0,"size":2,"plan":{"reason":"new
        kernel","stage":"Drain","maxParallel":1,"cordonFirst":true,"settleTimeoutSeconds":30,"failurePolicy":"Continue","attempt":0},"began":"2026-12-25T17:07:36Z","changed":"2026-12-25T17:07:36Z","phase":"Draining","since":"2026-12-25T17:07:36Z","turn":"2026-12-25T17:07:36Z","message":"1
        pod left, of which command-drain/web-77c4774446-cn8pt is Blocked","podsLeft":1,"pods":[{"namespace":"command-drain","name":"web-77c4774446-cn8pt","state":"Blocked","message":"budget
        command-drain/web can never allow an eviction: minAvailable is 1 with 1 replica;
        add a replica under a whole-number minAvailable, or set maxUnavailable: 1"}],"surveyed":true,"taken":["32417023"],"displaced":[{"kind":"Deployment","namespace":"command-drain","name":"web","ready":1}]}]}'
    creationTimestamp: "2026-12-25T17:07:33Z"
    labels:
      beta.kubernetes.io/os: linux
      kubernetes.io/hostname: command-drain-a
      kubernetes.io/os: linux
      pool: command-drain
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:labels:
            .: {}
            f:kubernetes.io/hostname: {}
            f:kubernetes.io/os: {}
            f:pool: {}
        f:spec:
          f:podCIDR: {}
          f:podCIDRs:
            .: {}
            v:"10.64.1.0/24": {}
      manager: rights.test
      operation: Update
      time: "2026-12-25T17:07:33Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            .: {}
            f:node.alpha.kubernetes.io/ttl: {}
          f:labels:
            f:beta.kubernetes.io/os: {}
        f:spec:
          f:taints: {}
      manager: kube-controller-manager
      operation: Update
      time: "2026-12-25T17:07:36Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:conditions:
            k:{"type":"DrainInProgress"}:
              .: {}
              f:lastHeartbeatTime: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:reason: {}
              f:status: {}
              f:type: {}
            k:{"type":"Drained"}:
              .: {}
              f:lastHeartbeatTime: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:reason: {}
              f:status: {}
              f:type: {}
            k:{"type":"MaintenanceInProgress"}:
              .: {}
              f:lastHeartbeatTime: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:reason: {}
              f:status: {}
              f:type: {}
            k:{"type":"MaintenancePlanned"}:
              .: {}
              f:lastHeartbeatTime: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:reason: {}
              f:status: {}
              f:type: {}
      manager: podberth-conditions
      operation: Update
      subresource: status
      time: "2026-12-25T17:07:36Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:podberth.dev/claim: {}
            f:podberth.dev/maintenance: {}
        f:spec:
          f:unschedulable: {}
      manager: podberth-maintenance
      operation: Update
      time: "2026-12-25T17:07:39Z"
    name: command-drain-a
    uid: d33b0bc9-42fe-4130-809e-419d18340415
  spec:
    podCIDR: 10.64.1.0/24
    podCIDRs:
    - 10.64.1.0/24
    taints:
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      timeAdded: "2026-12-25T17:07:36Z"
    unschedulable: true
  status:
    addresses:
    - address: 10.63.0.1
      type: InternalIP
    allocatable:
      cpu: "32"
      memory: 128Gi
      pods: "110"
    capacity:
      cpu: "32"
      memory: 128Gi
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-25T17:07:36Z"
      lastTransitionTime: "2026-12-25T17:07:36Z"
      message: 'podberth: maintenance drain-d15029b3f8 (new kernel)'
      reason: MaintenanceStarted
      status: "False"
      type: MaintenancePlanned
    - lastHeartbeatTime: "2026-12-25T17:07:36Z"
      lastTransitionTime: "2026-12-25T17:07:36Z"
      message: 'podberth: maintenance drain-d15029b3f8 (new kernel)'
      reason: AdminRequested
      status: "True"
      type: MaintenanceInProgress
    - lastHeartbeatTime: "2026-12-25T17:07:36Z"
      lastTransitionTime: "2026-12-25T17:07:36Z"
      message: 'podberth: maintenance drain-d15029b3f8 (new kernel)'
      reason: AdminRequested
      status: "True"
      type: DrainInProgress
    - lastHeartbeatTime: "2026-12-25T17:07:36Z"
      lastTransitionTime: "2026-12-25T17:07:36Z"
      message: 'podberth: maintenance drain-d15029b3f8 (new kernel)'
      reason: Draining
      status: "False"
      type: Drained
    - lastHeartbeatTime: "2026-12-25T17:07:33Z"
      lastTransitionTime: "2026-12-25T17:07:33Z"
      reason: KubeletReady
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: amd64
      bootID: boot-nplvmc
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: v1.34.3
      machineID: ""
      operatingSystem: linux
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      node.alpha.kubernetes.io/ttl: "0"
      podberth.dev/maintenance: '{"version":1,"nodeUID":"0ddbcf0f-00ae-4689-9384-31de154aacb8","cordoned":true,"holds":[{"name":"drain-d15029b3f8","source":"drain","order":1,"size":2,"plan":{"reason":"new
        kernel","stage":"Drain","maxParallel":1,"cordonFirst":true,"settleTimeoutSeconds":30,"failurePolicy":"Continue","attempt":0},"began":"2026-12-25T17:07:36Z","changed":"2026-12-25T17:07:36Z","phase":"Queued","since":"2026-12-25T17:07:36Z"}]}'
    creationTimestamp: "2026-12-25T17:07:34Z"
    labels:
      beta.kubernetes.io/os: linux
      kubernetes.io/hostname: command-drain-b
      kubernetes.io/os: linux
      pool: command-drain
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:labels:
            .: {}
            f:kubernetes.io/hostname: {}
            f:kubernetes.io/os: {}
            f:pool: {}
        f:spec:
          f:podCIDR: {}
          f:podCIDRs:
            .: {}
            v:"10.64.2.0/24": {}
      manager: rights.test
      operation: Update
      time: "2026-12-25T17:07:34Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            .: {}
            f:node.alpha.kubernetes.io/ttl: {}
          f:labels:
            f:beta.kubernetes.io/os: {}
        f:spec:
          f:taints: {}
      manager: kube-controller-manager
      operation: Update
      time: "2026-12-25T17:07:36Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:conditions:
            k:{"type":"DrainInProgress"}:
              .: {}
              f:lastHeartbeatTime: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:reason: {}
              f:status: {}
              f:type: {}
            k:{"type":"Drained"}:
              .: {}
              f:lastHeartbeatTime: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:reason: {}
              f:status: {}
              f:type: {}
            k:{"type":"MaintenanceInProgress"}:
              .: {}
              f:lastHeartbeatTime: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:reason: {}
              f:status: {}
              f:type: {}
            k:{"type":"MaintenancePlanned"}:
              .: {}
              f:lastHeartbeatTime: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:reason: {}
              f:status: {}
              f:type: {}
      manager: podberth-conditions
      operation: Update
      subresource: status
      time: "2026-12-25T17:07:36Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:podberth.dev/maintenance: {}
        f:spec:
          f:unschedulable: {}
      manager: podberth-maintenance
      operation: Update
      time: "2026-12-25T17:07:36Z"
    name: command-drain-b
    uid: 0ddbcf0f-00ae-4689-9384-31de154aacb8
  spec:
    podCIDR: 10.64.2.0/24
    podCIDRs:
    - 10.64.2.0/24
    taints:
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      timeAdded: "2026-12-25T17:07:36Z"
    unschedulable: true
  status:
    addresses:
    - address: 10.63.0.2
      type: InternalIP
    allocatable:
      cpu: "32"
      memory: 128Gi
      pods: "110"
    capacity:
      cpu: "32"
      memory: 128Gi
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-25T17:07:36Z"
      lastTransitionTime: "2026-12-25T17:07:36Z"
      message: 'podberth: maintenance drain-d15029b3f8 (new kernel)'
      reason: MaintenanceWindow
      status: "True"
      type: MaintenancePlanned
    - lastHeartbeatTime: "2026-12-25T17:07:36Z"
      lastTransitionTime: "2026-12-25T17:07:36Z"
      message: 'podberth: maintenance drain-d15029b3f8 (new kernel)'
      reason: AdminRequested
      status: "True"
      type: MaintenanceInProgress
    - lastHeartbeatTime: "2026-12-25T17:07:36Z"
      lastTransitionTime: "2026-12-25T17:07:36Z"
      message: 'podberth: maintenance drain-d15029b3f8 (new kernel)'
      reason: Queued
      status: "False"
      type: DrainInProgress
    - lastHeartbeatTime: "2026-12-25T17:07:36Z"
      lastTransitionTime: "2026-12-25T17:07:36Z"
      message: 'podberth: maintenance drain-d15029b3f8 (new kernel)'
      reason: Queued
      status: "False"
      type: Drained
    - lastHeartbeatTime: "2026-12-25T17:07:34Z"
      lastTransitionTime: "2026-12-25T17:07:34Z"
      reason: KubeletReady
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: amd64
      bootID: boot-54grm8
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: v1.34.3
      machineID: ""
      operatingSystem: linux
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-25T17:07:33Z"
    generateName: web-77c4774446-
    generation: 1
    labels:
      app: web
      pod-template-hash: 77c4774446
    name: web-77c4774446-cn8pt
    namespace: command-drain
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: web-77c4774446
      uid: 4ada17fe-7860-47bb-a9a4-8994cfe5c5e8
    uid: 32417023-9cab-4857-9f9c-c68614c863a3
  spec:
    containers:
    - image: example.com/web:1
      imagePullPolicy: IfNotPresent
      name: main
      ports:
      - containerPort: 8080
        protocol: TCP
      resources: {}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-vlsm4
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: command-drain-a
    nodeSelector:
      pool: command-drain
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-vlsm4
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:34Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:34Z"
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:34Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:34Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:34Z"
      status: "True"
      type: Ready
    containerStatuses:
    - image: example.com/web:1
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-25T17:07:34Z"
    hostIP: 10.63.0.1
    phase: Running
    podIP: 10.64.1.1
    podIPs:
    - ip: 10.64.1.1
    qosClass: BestEffort
    startTime: "2026-12-25T17:07:34Z"
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    annotations:
      deployment.kubernetes.io/desired-replicas: "1"
      deployment.kubernetes.io/max-replicas: "2"
      deployment.kubernetes.io/revision: "1"
    creationTimestamp: "2026-12-25T17:07:33Z"
    generation: 1
    labels:
      app: web
      pod-template-hash: 77c4774446
    name: web-77c4774446
    namespace: command-drain
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: web
      uid: 23476c0e-5ecd-4b74-901f-8cb39e3ae0a8
    uid: 4ada17fe-7860-47bb-a9a4-8994cfe5c5e8
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: web
        pod-template-hash: 77c4774446
    template:
      metadata:
        labels:
          app: web
          pod-template-hash: 77c4774446
      spec:
        containers:
        - image: example.com/web:1
          imagePullPolicy: IfNotPresent
          name: main
          ports:
          - containerPort: 8080
            protocol: TCP
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        nodeSelector:
          pool: command-drain
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    availableReplicas: 1
    fullyLabeledReplicas: 1
    observedGeneration: 1
    readyReplicas: 1
    replicas: 1
    terminatingReplicas: 0
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "1"
    creationTimestamp: "2026-12-25T17:07:33Z"
    generation: 1
    name: web
    namespace: command-drain
    uid: 23476c0e-5ecd-4b74-901f-8cb39e3ae0a8
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: web
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        labels:
          app: web
      spec:
        containers:
        - image: example.com/web:1
          imagePullPolicy: IfNotPresent
          name: main
          ports:
          - containerPort: 8080
            protocol: TCP
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        nodeSelector:
          pool: command-drain
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    availableReplicas: 1
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:34Z"
      lastUpdateTime: "2026-12-25T17:07:34Z"
      message: Deployment has minimum availability.
      reason: MinimumReplicasAvailable
      status: "True"
      type: Available
    - lastTransitionTime: "2026-12-25T17:07:33Z"
      lastUpdateTime: "2026-12-25T17:07:34Z"
      message: ReplicaSet "web-77c4774446" has successfully progressed.
      reason: NewReplicaSetAvailable
      status: "True"
      type: Progressing
    observedGeneration: 1
    readyReplicas: 1
    replicas: 1
    terminatingReplicas: 0
    updatedReplicas: 1
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata:
    creationTimestamp: "2026-12-25T17:07:34Z"
    generation: 1
    name: web
    namespace: command-drain
    uid: 3a9b969c-c665-4192-b0be-4e42c1c6b6f4
  spec:
    minAvailable: 1
    selector:
      matchLabels:
        app: web
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:34Z"
      message: ""
      observedGeneration: 1
      reason: InsufficientPods
      status: "False"
      type: DisruptionAllowed
    currentHealthy: 1
    desiredHealthy: 1
    disruptionsAllowed: 0
    expectedPods: 1
    observedGeneration: 1
