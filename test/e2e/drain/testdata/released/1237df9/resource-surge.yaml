capturedAt: "2026-12-25T17:08:05Z"
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-25T17:07:47Z"
    labels:
      kubernetes.io/metadata.name: resource-surge
    name: resource-surge
    uid: bfedd74e-849e-40a8-bf38-a4ff4dc34a5f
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
      podberth.dev/claim: '{"version":1,"holder":"controller","controller":true,"renewed":"2026-12-25T17:07:52Z"}'
      podberth.dev/maintenance: '{"version":1,"nodeUID":"1a7c790f-e266-4673-9933-27efb4a326d3","cordoned":true,"holds":[{"name":"drain-resource-surge-a","source":"drain","resourceUID":"7d5e992f-e1bf-4fba-b298-d2dc5e10cfd4","order":0,"size":1,"plan":{"stage":"Drain","maxParallel":1,"cordonFirst":true,"failurePolicy":"Continue","attempt":0,"drain":{"surge":true}},"began":"2026-12-25T17:07:51Z","changed":"2026-12-25T17:07:51Z","phase":"Draining","since":"2026-12-25T17:07:52Z","turn":"2026-12-25T17:07:52Z","podsLeft":1,"pods":[{"namespace":"resource-surge","name":"web-78cfbbcb4c-6cgdx","state":"Surging","message":"The
        replacement web-78cfbbcb4c-kgrhx cannot be scheduled: 0/7 nodes are available:
        3 node(s) didn''t match Pod''s node affinity/selector, 4 node(s) were unschedulable.
        preemption: 0/7 nodes are available: 7 Preemption is not helpful for scheduling."}],"surveyed":true,"taken":["60602db4"]}]}'
    creationTimestamp: "2026-12-25T17:07:48Z"
    labels:
      beta.kubernetes.io/os: linux
      kubernetes.io/hostname: resource-surge-a
      kubernetes.io/os: linux
      pool: resource-surge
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
            v:"10.64.4.0/24": {}
      manager: rights.test
      operation: Update
      time: "2026-12-25T17:07:48Z"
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
      time: "2026-12-25T17:07:52Z"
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
      time: "2026-12-25T17:07:52Z"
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
      time: "2026-12-25T17:07:55Z"
    name: resource-surge-a
    uid: 1a7c790f-e266-4673-9933-27efb4a326d3
  spec:
    podCIDR: 10.64.4.0/24
    podCIDRs:
    - 10.64.4.0/24
    taints:
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      timeAdded: "2026-12-25T17:07:52Z"
    unschedulable: true
  status:
    addresses:
    - address: 10.63.0.4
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
    - lastHeartbeatTime: "2026-12-25T17:07:52Z"
      lastTransitionTime: "2026-12-25T17:07:52Z"
      message: 'podberth: maintenance drain-resource-surge-a'
      reason: MaintenanceStarted
      status: "False"
      type: MaintenancePlanned
    - lastHeartbeatTime: "2026-12-25T17:07:52Z"
      lastTransitionTime: "2026-12-25T17:07:52Z"
      message: 'podberth: maintenance drain-resource-surge-a'
      reason: AdminRequested
      status: "True"
      type: MaintenanceInProgress
    - lastHeartbeatTime: "2026-12-25T17:07:52Z"
      lastTransitionTime: "2026-12-25T17:07:52Z"
      message: 'podberth: maintenance drain-resource-surge-a'
      reason: AdminRequested
      status: "True"
      type: DrainInProgress
    - lastHeartbeatTime: "2026-12-25T17:07:52Z"
      lastTransitionTime: "2026-12-25T17:07:52Z"
      message: 'podberth: maintenance drain-resource-surge-a'
      reason: Draining
      status: "False"
      type: Drained
    - lastHeartbeatTime: "2026-12-25T17:07:48Z"
      lastTransitionTime: "2026-12-25T17:07:48Z"
      reason: KubeletReady
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: amd64
      bootID: boot-g5ck8v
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
    annotations:
      podberth.dev/eviction-record: '{"version":1,"podUID":"60602db4-4fa0-48bc-9b03-31d072701655","keeper":"crd","expiresAt":"2026-12-25T17:17:53Z","surge":{"deployment":{"name":"web","uid":"9685f416-3435-4a09-9724-5eb85006bbbc"},"replicaSet":{"name":"web-78cfbbcb4c","uid":"cc0235ad-ebcf-49e2-955e-494300e95af1"},"hash":"78cfbbcb4c","released":true,"available":1,"newest":"2026-12-25T17:07:48Z","newestUIDs":["60602db4-4fa0-48bc-9b03-31d072701655"]}}'
    creationTimestamp: "2026-12-25T17:07:48Z"
    generateName: web-78cfbbcb4c-
    generation: 1
    labels:
      app: web
      podberth.dev/eviction-record: "true"
    name: web-78cfbbcb4c-6cgdx
    namespace: resource-surge
    ownerReferences:
    - apiVersion: apps/v1
      kind: Deployment
      name: web
      uid: 9685f416-3435-4a09-9724-5eb85006bbbc
    uid: 60602db4-4fa0-48bc-9b03-31d072701655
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
        name: kube-api-access-9nsnz
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: resource-surge-a
    nodeSelector:
      pool: resource-surge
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
    - name: kube-api-access-9nsnz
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
      lastTransitionTime: "2026-12-25T17:07:48Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:48Z"
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:48Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:48Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:48Z"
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
          startedAt: "2026-12-25T17:07:48Z"
    hostIP: 10.63.0.4
    phase: Running
    podIP: 10.64.4.1
    podIPs:
    - ip: 10.64.4.1
    qosClass: BestEffort
    startTime: "2026-12-25T17:07:48Z"
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-25T17:07:53Z"
    generateName: web-78cfbbcb4c-
    generation: 1
    labels:
      app: web
      pod-template-hash: 78cfbbcb4c
    name: web-78cfbbcb4c-kgrhx
    namespace: resource-surge
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: web-78cfbbcb4c
      uid: cc0235ad-ebcf-49e2-955e-494300e95af1
    uid: 78a1dbb7-c08c-40f4-8f35-8799b4354e6a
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
        name: kube-api-access-wggjl
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeSelector:
      pool: resource-surge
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
    - name: kube-api-access-wggjl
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
      lastTransitionTime: "2026-12-25T17:07:53Z"
      message: '0/7 nodes are available: 3 node(s) didn''t match Pod''s node affinity/selector,
        4 node(s) were unschedulable. preemption: 0/7 nodes are available: 7 Preemption
        is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    phase: Pending
    qosClass: BestEffort
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    annotations:
      deployment.kubernetes.io/desired-replicas: "1"
      deployment.kubernetes.io/max-replicas: "2"
      deployment.kubernetes.io/revision: "1"
    creationTimestamp: "2026-12-25T17:07:48Z"
    generation: 1
    labels:
      app: web
      pod-template-hash: 78cfbbcb4c
    name: web-78cfbbcb4c
    namespace: resource-surge
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: web
      uid: 9685f416-3435-4a09-9724-5eb85006bbbc
    uid: cc0235ad-ebcf-49e2-955e-494300e95af1
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: web
        pod-template-hash: 78cfbbcb4c
    template:
      metadata:
        labels:
          app: web
          pod-template-hash: 78cfbbcb4c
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
          pool: resource-surge
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    fullyLabeledReplicas: 1
    observedGeneration: 1
    replicas: 1
    terminatingReplicas: 0
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "1"
    creationTimestamp: "2026-12-25T17:07:48Z"
    generation: 1
    name: web
    namespace: resource-surge
    uid: 9685f416-3435-4a09-9724-5eb85006bbbc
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
          pool: resource-surge
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:48Z"
      lastUpdateTime: "2026-12-25T17:07:48Z"
      message: ReplicaSet "web-78cfbbcb4c" has successfully progressed.
      reason: NewReplicaSetAvailable
      status: "True"
      type: Progressing
    - lastTransitionTime: "2026-12-25T17:07:54Z"
      lastUpdateTime: "2026-12-25T17:07:54Z"
      message: Deployment does not have minimum availability.
      reason: MinimumReplicasUnavailable
      status: "False"
      type: Available
    observedGeneration: 1
    replicas: 1
    terminatingReplicas: 0
    unavailableReplicas: 1
    updatedReplicas: 1
- apiVersion: lifecycle.podberth.dev/v1alpha1
  kind: EvictionRequest
  metadata:
    annotations:
      podberth.dev/surge: "true"
    creationTimestamp: "2026-12-25T17:07:53Z"
    generation: 1
    labels:
      podberth.dev/filed-by-podberth: "true"
      podberth.dev/node-uid: 1a7c790f-e266-4673-9933-27efb4a326d3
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
      time: "2026-12-25T17:07:54Z"
    - apiVersion: lifecycle.podberth.dev/v1alpha1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            .: {}
            f:podberth.dev/surge: {}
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
      time: "2026-12-25T17:07:53Z"
    name: web-78cfbbcb4c-6cgdx-75a7019b82
    namespace: resource-surge
    uid: 8113bb3b-276e-46d1-b844-a69fc0bddd0f
  spec:
    intent: Eviction
    requester: podberth.dev/drain
    target:
      pod:
        name: web-78cfbbcb4c-6cgdx
        uid: 60602db4-4fa0-48bc-9b03-31d072701655
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:53Z"
      message: 'podberth.dev/surge: The replacement web-78cfbbcb4c-kgrhx cannot be
        scheduled: 0/7 nodes are available: 3 node(s) didn''t match Pod''s node affinity/selector,
        4 node(s) were unschedulable. preemption: 0/7 nodes are available: 7 Preemption
        is not helpful for scheduling.'
      observedGeneration: 1
      reason: AwaitingEviction
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-25T17:07:53Z"
      message: 'podberth.dev/surge: The replacement web-78cfbbcb4c-kgrhx cannot be
        scheduled: 0/7 nodes are available: 3 node(s) didn''t match Pod''s node affinity/selector,
        4 node(s) were unschedulable. preemption: 0/7 nodes are available: 7 Preemption
        is not helpful for scheduling.'
      observedGeneration: 1
      reason: AwaitingEviction
      status: "False"
      type: TargetEvicted
    observedGeneration: 1
- apiVersion: lifecycle.podberth.dev/v1alpha1
  kind: Eviction
  metadata:
    creationTimestamp: "2026-12-25T17:07:53Z"
    generation: 1
    labels:
      imperative-eviction.k8s.io/evictor: responder
      podberth.dev/drain: requester
      podberth.dev/surge: responder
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
          f:requesters:
            k:{"name":"podberth.dev/drain"}: {}
          f:responders:
            k:{"name":"imperative-eviction.k8s.io/evictor"}:
              .: {}
              f:name: {}
            k:{"name":"podberth.dev/surge"}:
              .: {}
              f:name: {}
              f:startTime: {}
          f:targetResponders:
            k:{"name":"imperative-eviction.k8s.io/evictor"}: {}
            k:{"name":"podberth.dev/surge"}: {}
      manager: podberth-eviction-controller
      operation: Apply
      subresource: status
      time: "2026-12-25T17:07:54Z"
    - apiVersion: lifecycle.podberth.dev/v1alpha1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:responders:
            k:{"name":"podberth.dev/surge"}:
              .: {}
              f:heartbeatTime: {}
              f:message: {}
              f:name: {}
      manager: podberth.dev/surge
      operation: Apply
      subresource: status
      time: "2026-12-25T17:07:54Z"
    - apiVersion: lifecycle.podberth.dev/v1alpha1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:labels:
            .: {}
            f:imperative-eviction.k8s.io/evictor: {}
            f:podberth.dev/drain: {}
            f:podberth.dev/surge: {}
          f:ownerReferences:
            .: {}
            k:{"uid":"8113bb3b-276e-46d1-b844-a69fc0bddd0f"}: {}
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
      time: "2026-12-25T17:07:53Z"
    name: pod-1-web-78cfbbcb4c-6cgdx
    namespace: resource-surge
    ownerReferences:
    - apiVersion: lifecycle.podberth.dev/v1alpha1
      kind: EvictionRequest
      name: web-78cfbbcb4c-6cgdx-75a7019b82
      uid: 8113bb3b-276e-46d1-b844-a69fc0bddd0f
    uid: 4de019b9-2cc7-43fc-98be-cfee30a14c6a
  spec:
    target:
      pod:
        name: web-78cfbbcb4c-6cgdx
        uid: 60602db4-4fa0-48bc-9b03-31d072701655
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:53Z"
      message: 'podberth.dev/surge: The replacement web-78cfbbcb4c-kgrhx cannot be
        scheduled: 0/7 nodes are available: 3 node(s) didn''t match Pod''s node affinity/selector,
        4 node(s) were unschedulable. preemption: 0/7 nodes are available: 7 Preemption
        is not helpful for scheduling.'
      observedGeneration: 1
      reason: AwaitingEviction
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-25T17:07:53Z"
      message: 'podberth.dev/surge: The replacement web-78cfbbcb4c-kgrhx cannot be
        scheduled: 0/7 nodes are available: 3 node(s) didn''t match Pod''s node affinity/selector,
        4 node(s) were unschedulable. preemption: 0/7 nodes are available: 7 Preemption
        is not helpful for scheduling.'
      observedGeneration: 1
      reason: AwaitingEviction
      status: "False"
      type: TargetEvicted
    observedGeneration: 1
    requesters:
    - intent: Eviction
      name: podberth.dev/drain
    responders:
    - heartbeatTime: "2026-12-25T17:07:54Z"
      message: 'The replacement web-78cfbbcb4c-kgrhx cannot be scheduled: 0/7 nodes
        are available: 3 node(s) didn''t match Pod''s node affinity/selector, 4 node(s)
        were unschedulable. preemption: 0/7 nodes are available: 7 Preemption is not
        helpful for scheduling.'
      name: podberth.dev/surge
      startTime: "2026-12-25T17:07:53Z"
    - name: imperative-eviction.k8s.io/evictor
    targetResponders:
    - name: podberth.dev/surge
      priority: 5000
      state: Active
    - name: imperative-eviction.k8s.io/evictor
      priority: 100
      state: Inactive
- apiVersion: podberth.dev/v1alpha1
  kind: NodeMaintenance
  metadata:
    creationTimestamp: "2026-12-25T17:07:51Z"
    finalizers:
    - podberth.dev/release
    generation: 1
    labels:
      podberth.dev/source: drain
    name: drain-resource-surge-a
    uid: 7d5e992f-e1bf-4fba-b298-d2dc5e10cfd4
  spec:
    attempt: 0
    cordonFirst: true
    drain:
      surge: true
    failurePolicy: Continue
    maxParallel: 1
    nodeNames:
    - resource-surge-a
    stage: Drain
  status:
    attempt: 0
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:51Z"
      message: ""
      observedGeneration: 1
      reason: Draining
      status: "False"
      type: Complete
    nodes:
    - name: resource-surge-a
      phase: Draining
      pods:
      - message: 'The replacement web-78cfbbcb4c-kgrhx cannot be scheduled: 0/7 nodes
          are available: 3 node(s) didn''t match Pod''s node affinity/selector, 4
          node(s) were unschedulable. preemption: 0/7 nodes are available: 7 Preemption
          is not helpful for scheduling.'
        name: web-78cfbbcb4c-6cgdx
        namespace: resource-surge
        state: Surging
      podsLeft: 1
      since: "2026-12-25T17:07:52Z"
      uid: 1a7c790f-e266-4673-9933-27efb4a326d3
    observedGeneration: 1
    phase: Draining
    progress: 0/1
