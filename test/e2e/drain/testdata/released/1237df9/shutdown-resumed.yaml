capturedAt: "2026-12-25T17:08:11Z"
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-25T17:07:49Z"
    labels:
      kubernetes.io/metadata.name: shutdown-resumed
    name: shutdown-resumed
    uid: 024ca152-d2e3-40ca-b62a-478bb790b18b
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
      podberth.dev/claim: '{"version":1,"holder":"controller","controller":true,"renewed":"2026-12-25T17:08:02Z"}'
      podberth.dev/maintenance: '{"version":1,"nodeUID":"e51b5ad2-0f13-4245-89fc-8825b84fe157","cordoned":true,"holds":[{"name":"shutdown-guard","source":"shutdown-guard","order":0,"size":1,"plan":{"reason":"the
        kubelet forgot a graceful shutdown","stage":"Drain","maxParallel":3,"cordonFirst":true,"failurePolicy":"Continue","attempt":0,"drain":{"ignoreDaemonSets":true,"deleteEmptyDirData":true}},"began":"2026-12-25T17:08:02Z","changed":"2026-12-25T17:08:02Z","phase":"Draining","since":"2026-12-25T17:08:02Z","turn":"2026-12-25T17:08:02Z","message":"1
        pod left, of which shutdown-resumed/web-57464c7f46-5cwvg is Blocked","podsLeft":1,"pods":[{"namespace":"shutdown-resumed","name":"web-57464c7f46-5cwvg","state":"Blocked","message":"budget
        shutdown-resumed/web can never allow an eviction: minAvailable is 1 with 1
        replica; add a replica under a whole-number minAvailable, or set maxUnavailable:
        1"}],"surveyed":true,"taken":["607e5d71"]}]}'
      podberth.dev/shutdown: '{"version":1,"nodeUID":"e51b5ad2-0f13-4245-89fc-8825b84fe157","bootID":"boot-1","since":"2026-12-25T17:07:58Z","confirmed":true,"interrupted":"2026-12-25T17:08:02Z","resumed":"2026-12-25T17:08:02Z"}'
    creationTimestamp: "2026-12-25T17:07:49Z"
    labels:
      beta.kubernetes.io/os: linux
      kubernetes.io/hostname: shutdown-resumed-a
      kubernetes.io/os: linux
      pool: shutdown-resumed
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
            v:"10.64.7.0/24": {}
      manager: rights.test
      operation: Update
      time: "2026-12-25T17:07:49Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:conditions:
            k:{"type":"Ready"}:
              f:lastHeartbeatTime: {}
              f:lastTransitionTime: {}
              f:reason: {}
              f:status: {}
          f:nodeInfo:
            f:bootID: {}
      manager: rights.test
      operation: Update
      subresource: status
      time: "2026-12-25T17:07:59Z"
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
      time: "2026-12-25T17:08:02Z"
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
            k:{"type":"GracefulNodeShutdownInProgress"}:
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
      time: "2026-12-25T17:08:03Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:podberth.dev/claim: {}
            f:podberth.dev/maintenance: {}
            f:podberth.dev/shutdown: {}
        f:spec:
          f:unschedulable: {}
      manager: podberth-maintenance
      operation: Update
      time: "2026-12-25T17:08:04Z"
    name: shutdown-resumed-a
    uid: e51b5ad2-0f13-4245-89fc-8825b84fe157
  spec:
    podCIDR: 10.64.7.0/24
    podCIDRs:
    - 10.64.7.0/24
    taints:
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      timeAdded: "2026-12-25T17:08:02Z"
    unschedulable: true
  status:
    addresses:
    - address: 10.63.0.7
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
    - lastHeartbeatTime: "2026-12-25T17:08:03Z"
      lastTransitionTime: "2026-12-25T17:07:59Z"
      message: 'podberth: the kubelet forgot a graceful shutdown, and is Ready again
        on the same boot'
      reason: ShutdownInterrupted
      status: "True"
      type: GracefulNodeShutdownInProgress
    - lastHeartbeatTime: "2026-12-25T17:08:03Z"
      lastTransitionTime: "2026-12-25T17:08:03Z"
      message: 'podberth: maintenance shutdown-guard (the kubelet forgot a graceful
        shutdown)'
      reason: MaintenanceStarted
      status: "False"
      type: MaintenancePlanned
    - lastHeartbeatTime: "2026-12-25T17:08:03Z"
      lastTransitionTime: "2026-12-25T17:08:03Z"
      message: 'podberth: maintenance shutdown-guard (the kubelet forgot a graceful
        shutdown)'
      reason: AdminRequested
      status: "True"
      type: MaintenanceInProgress
    - lastHeartbeatTime: "2026-12-25T17:08:03Z"
      lastTransitionTime: "2026-12-25T17:08:03Z"
      message: 'podberth: maintenance shutdown-guard (the kubelet forgot a graceful
        shutdown)'
      reason: AdminRequested
      status: "True"
      type: DrainInProgress
    - lastHeartbeatTime: "2026-12-25T17:08:03Z"
      lastTransitionTime: "2026-12-25T17:08:03Z"
      message: 'podberth: maintenance shutdown-guard (the kubelet forgot a graceful
        shutdown)'
      reason: Draining
      status: "False"
      type: Drained
    - lastHeartbeatTime: "2026-12-25T17:07:59Z"
      lastTransitionTime: "2026-12-25T17:07:59Z"
      reason: KubeletReady
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: amd64
      bootID: boot-1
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
    creationTimestamp: "2026-12-25T17:07:50Z"
    generateName: web-57464c7f46-
    generation: 1
    labels:
      app: web
      pod-template-hash: 57464c7f46
    name: web-57464c7f46-5cwvg
    namespace: shutdown-resumed
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: web-57464c7f46
      uid: 2211bcdb-7ed1-4c64-ac38-964af0c99927
    uid: 607e5d71-6e51-45a2-aafc-f54daa6ba9db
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
        name: kube-api-access-w2fdf
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: shutdown-resumed-a
    nodeSelector:
      pool: shutdown-resumed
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
    - name: kube-api-access-w2fdf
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
      lastTransitionTime: "2026-12-25T17:07:50Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:50Z"
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:50Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:50Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:50Z"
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
          startedAt: "2026-12-25T17:07:50Z"
    hostIP: 10.63.0.7
    phase: Running
    podIP: 10.64.7.1
    podIPs:
    - ip: 10.64.7.1
    qosClass: BestEffort
    startTime: "2026-12-25T17:07:50Z"
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    annotations:
      deployment.kubernetes.io/desired-replicas: "1"
      deployment.kubernetes.io/max-replicas: "2"
      deployment.kubernetes.io/revision: "1"
    creationTimestamp: "2026-12-25T17:07:50Z"
    generation: 1
    labels:
      app: web
      pod-template-hash: 57464c7f46
    name: web-57464c7f46
    namespace: shutdown-resumed
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: web
      uid: ae9e1358-c5ad-4941-978b-ce6a28f2aed5
    uid: 2211bcdb-7ed1-4c64-ac38-964af0c99927
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: web
        pod-template-hash: 57464c7f46
    template:
      metadata:
        labels:
          app: web
          pod-template-hash: 57464c7f46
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
          pool: shutdown-resumed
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
    creationTimestamp: "2026-12-25T17:07:49Z"
    generation: 1
    name: web
    namespace: shutdown-resumed
    uid: ae9e1358-c5ad-4941-978b-ce6a28f2aed5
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
          pool: shutdown-resumed
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    availableReplicas: 1
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:50Z"
      lastUpdateTime: "2026-12-25T17:07:50Z"
      message: Deployment has minimum availability.
      reason: MinimumReplicasAvailable
      status: "True"
      type: Available
    - lastTransitionTime: "2026-12-25T17:07:50Z"
      lastUpdateTime: "2026-12-25T17:07:50Z"
      message: ReplicaSet "web-57464c7f46" has successfully progressed.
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
    creationTimestamp: "2026-12-25T17:07:58Z"
    generation: 1
    name: web
    namespace: shutdown-resumed
    uid: 2257423c-be04-491e-9ef8-300636e09858
  spec:
    minAvailable: 1
    selector:
      matchLabels:
        app: web
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:58Z"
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
- apiVersion: lifecycle.podberth.dev/v1alpha1
  kind: EvictionRequest
  metadata:
    creationTimestamp: "2026-12-25T17:08:03Z"
    generation: 1
    labels:
      podberth.dev/filed-by-podberth: "true"
      podberth.dev/node-uid: e51b5ad2-0f13-4245-89fc-8825b84fe157
    managedFields:
    - apiVersion: lifecycle.podberth.dev/v1alpha1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:conditions:
            k:{"type":"Failed"}:
              .: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:observedGeneration: {}
              f:reason: {}
              f:status: {}
              f:type: {}
            k:{"type":"TargetEvicted"}:
              .: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:observedGeneration: {}
              f:reason: {}
              f:status: {}
              f:type: {}
          f:observedGeneration: {}
      manager: podberth-eviction-controller
      operation: Apply
      subresource: status
      time: "2026-12-25T17:08:03Z"
    - apiVersion: lifecycle.podberth.dev/v1alpha1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:labels:
            .: {}
            f:podberth.dev/filed-by-podberth: {}
            f:podberth.dev/node-uid: {}
        f:spec:
          .: {}
          f:intent: {}
          f:requester: {}
          f:target:
            .: {}
            f:pod:
              .: {}
              f:name: {}
              f:uid: {}
      manager: podberth
      operation: Update
      time: "2026-12-25T17:08:03Z"
    name: web-57464c7f46-5cwvg-c669815ba5
    namespace: shutdown-resumed
    uid: 1a379c02-ef89-410f-b6c0-d86cb6b7df74
  spec:
    intent: Eviction
    requester: podberth.dev/drain
    target:
      pod:
        name: web-57464c7f46-5cwvg
        uid: 607e5d71-6e51-45a2-aafc-f54daa6ba9db
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T17:08:03Z"
      message: 'imperative-eviction.k8s.io/evictor: Blocked by PodDisruptionBudget
        web: The disruption budget web needs 1 healthy pods and has 1 currently (attempts=1)'
      observedGeneration: 1
      reason: AwaitingEviction
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-25T17:08:03Z"
      message: 'imperative-eviction.k8s.io/evictor: Blocked by PodDisruptionBudget
        web: The disruption budget web needs 1 healthy pods and has 1 currently (attempts=1)'
      observedGeneration: 1
      reason: AwaitingEviction
      status: "False"
      type: TargetEvicted
    observedGeneration: 1
- apiVersion: lifecycle.podberth.dev/v1alpha1
  kind: Eviction
  metadata:
    creationTimestamp: "2026-12-25T17:08:03Z"
    generation: 1
    labels:
      imperative-eviction.k8s.io/evictor: responder
      podberth.dev/drain: requester
    managedFields:
    - apiVersion: lifecycle.podberth.dev/v1alpha1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:responders:
            k:{"name":"imperative-eviction.k8s.io/evictor"}:
              .: {}
              f:heartbeatTime: {}
              f:message: {}
              f:name: {}
      manager: imperative-eviction.k8s.io/evictor
      operation: Apply
      subresource: status
      time: "2026-12-25T17:08:03Z"
    - apiVersion: lifecycle.podberth.dev/v1alpha1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:conditions:
            k:{"type":"Failed"}:
              .: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:observedGeneration: {}
              f:reason: {}
              f:status: {}
              f:type: {}
            k:{"type":"TargetEvicted"}:
              .: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:observedGeneration: {}
              f:reason: {}
              f:status: {}
              f:type: {}
          f:observedGeneration: {}
          f:requesters:
            k:{"name":"podberth.dev/drain"}: {}
          f:responders:
            k:{"name":"imperative-eviction.k8s.io/evictor"}:
              .: {}
              f:name: {}
              f:startTime: {}
          f:targetResponders:
            k:{"name":"imperative-eviction.k8s.io/evictor"}: {}
      manager: podberth-eviction-controller
      operation: Apply
      subresource: status
      time: "2026-12-25T17:08:03Z"
    - apiVersion: lifecycle.podberth.dev/v1alpha1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:labels:
            .: {}
            f:imperative-eviction.k8s.io/evictor: {}
            f:podberth.dev/drain: {}
          f:ownerReferences:
            .: {}
            k:{"uid":"1a379c02-ef89-410f-b6c0-d86cb6b7df74"}: {}
        f:spec:
          .: {}
          f:target:
            .: {}
            f:pod:
              .: {}
              f:name: {}
              f:uid: {}
      manager: podberth
      operation: Update
      time: "2026-12-25T17:08:03Z"
    name: pod-1-web-57464c7f46-5cwvg
    namespace: shutdown-resumed
    ownerReferences:
    - apiVersion: lifecycle.podberth.dev/v1alpha1
      kind: EvictionRequest
      name: web-57464c7f46-5cwvg-c669815ba5
      uid: 1a379c02-ef89-410f-b6c0-d86cb6b7df74
    uid: 6928faa3-e3ed-41e6-a66a-1fd2a658a33e
  spec:
    target:
      pod:
        name: web-57464c7f46-5cwvg
        uid: 607e5d71-6e51-45a2-aafc-f54daa6ba9db
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T17:08:03Z"
      message: 'imperative-eviction.k8s.io/evictor: Blocked by PodDisruptionBudget
        web: The disruption budget web needs 1 healthy pods and has 1 currently (attempts=1)'
      observedGeneration: 1
      reason: AwaitingEviction
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-25T17:08:03Z"
      message: 'imperative-eviction.k8s.io/evictor: Blocked by PodDisruptionBudget
        web: The disruption budget web needs 1 healthy pods and has 1 currently (attempts=1)'
      observedGeneration: 1
      reason: AwaitingEviction
      status: "False"
      type: TargetEvicted
    observedGeneration: 1
    requesters:
    - intent: Eviction
      name: podberth.dev/drain
    responders:
    - heartbeatTime: "2026-12-25T17:08:03Z"
      message: 'Blocked by PodDisruptionBudget web: The disruption budget web needs
        1 healthy pods and has 1 currently (attempts=1)'
      name: imperative-eviction.k8s.io/evictor
      startTime: "2026-12-25T17:08:03Z"
    targetResponders:
    - name: imperative-eviction.k8s.io/evictor
      priority: 100
      state: Active
