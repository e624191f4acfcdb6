capturedAt: "2026-12-25T17:08:07Z"
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-25T17:07:48Z"
    labels:
      kubernetes.io/metadata.name: handed-over-surge
    name: handed-over-surge
    uid: a065c60b-39a6-4f40-9379-cbc1d9fa2013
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
      podberth.dev/claim: '{"version":1,"holder":"controller","controller":true,"renewed":"2026-12-25T17:07:56Z"}'
      podberth.dev/maintenance: '{"version":1,"nodeUID":"9d590d9e-16ae-4cba-abae-01db68427cda","cordoned":true,"holds":[{"name":"drain-handed-over-surge-a","source":"drain","order":0,"size":1,"plan":{"stage":"Drain","maxParallel":1,"cordonFirst":true,"failurePolicy":"Continue","attempt":0,"drain":{"surge":true}},"began":"2026-12-25T17:07:56Z","changed":"2026-12-25T17:07:56Z","phase":"Draining","since":"2026-12-25T17:07:56Z","turn":"2026-12-25T17:07:56Z","podsLeft":1,"pods":[{"namespace":"handed-over-surge","name":"web-695d4f7b94-4wkzh","state":"Surging","message":"The
        replacement web-695d4f7b94-7s9nc cannot be scheduled: 0/7 nodes are available:
        2 node(s) didn''t match Pod''s node affinity/selector, 5 node(s) were unschedulable.
        preemption: 0/7 nodes are available: 7 Preemption is not helpful for scheduling."}],"surveyed":true,"taken":["eded18c4"]}]}'
    creationTimestamp: "2026-12-25T17:07:48Z"
    labels:
      beta.kubernetes.io/os: linux
      kubernetes.io/hostname: handed-over-surge-a
      kubernetes.io/os: linux
      pool: handed-over-surge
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
            v:"10.64.5.0/24": {}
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
      time: "2026-12-25T17:07:56Z"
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
      time: "2026-12-25T17:07:56Z"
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
      time: "2026-12-25T17:07:57Z"
    name: handed-over-surge-a
    uid: 9d590d9e-16ae-4cba-abae-01db68427cda
  spec:
    podCIDR: 10.64.5.0/24
    podCIDRs:
    - 10.64.5.0/24
    taints:
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      timeAdded: "2026-12-25T17:07:56Z"
    unschedulable: true
  status:
    addresses:
    - address: 10.63.0.5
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
    - lastHeartbeatTime: "2026-12-25T17:07:56Z"
      lastTransitionTime: "2026-12-25T17:07:56Z"
      message: 'podberth: maintenance drain-handed-over-surge-a'
      reason: MaintenanceStarted
      status: "False"
      type: MaintenancePlanned
    - lastHeartbeatTime: "2026-12-25T17:07:56Z"
      lastTransitionTime: "2026-12-25T17:07:56Z"
      message: 'podberth: maintenance drain-handed-over-surge-a'
      reason: AdminRequested
      status: "True"
      type: MaintenanceInProgress
    - lastHeartbeatTime: "2026-12-25T17:07:56Z"
      lastTransitionTime: "2026-12-25T17:07:56Z"
      message: 'podberth: maintenance drain-handed-over-surge-a'
      reason: AdminRequested
      status: "True"
      type: DrainInProgress
    - lastHeartbeatTime: "2026-12-25T17:07:56Z"
      lastTransitionTime: "2026-12-25T17:07:56Z"
      message: 'podberth: maintenance drain-handed-over-surge-a'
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
      bootID: boot-jcxfrh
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
      podberth.dev/eviction-record: '{"version":1,"podUID":"eded18c4-f633-4739-8b25-636c8212e6c9","keeper":"crd","expiresAt":"2026-12-25T17:17:57Z","surge":{"deployment":{"name":"web","uid":"3b2a885a-6f1f-47ff-ae60-c6c881a3125e"},"replicaSet":{"name":"web-695d4f7b94","uid":"71a3a7bf-05ca-4466-a6d5-0804895b39b6"},"hash":"695d4f7b94","released":true,"available":1,"newest":"2026-12-25T17:07:48Z","newestUIDs":["eded18c4-f633-4739-8b25-636c8212e6c9"]}}'
    creationTimestamp: "2026-12-25T17:07:48Z"
    generateName: web-695d4f7b94-
    generation: 1
    labels:
      app: web
      podberth.dev/eviction-record: "true"
    name: web-695d4f7b94-4wkzh
    namespace: handed-over-surge
    ownerReferences:
    - apiVersion: apps/v1
      kind: Deployment
      name: web
      uid: 3b2a885a-6f1f-47ff-ae60-c6c881a3125e
    uid: eded18c4-f633-4739-8b25-636c8212e6c9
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
        name: kube-api-access-v9rjf
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: handed-over-surge-a
    nodeSelector:
      pool: handed-over-surge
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
    - name: kube-api-access-v9rjf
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
      lastTransitionTime: "2026-12-25T17:07:49Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:49Z"
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:49Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:49Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:49Z"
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
          startedAt: "2026-12-25T17:07:49Z"
    hostIP: 10.63.0.5
    phase: Running
    podIP: 10.64.5.1
    podIPs:
    - ip: 10.64.5.1
    qosClass: BestEffort
    startTime: "2026-12-25T17:07:49Z"
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-25T17:07:57Z"
    generateName: web-695d4f7b94-
    generation: 1
    labels:
      app: web
      pod-template-hash: 695d4f7b94
    name: web-695d4f7b94-7s9nc
    namespace: handed-over-surge
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: web-695d4f7b94
      uid: 71a3a7bf-05ca-4466-a6d5-0804895b39b6
    uid: 14063c43-1cb9-4604-9d16-38185ec03cf6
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
        name: kube-api-access-2wfg7
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeSelector:
      pool: handed-over-surge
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
    - name: kube-api-access-2wfg7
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
      lastTransitionTime: "2026-12-25T17:07:57Z"
      message: '0/7 nodes are available: 2 node(s) didn''t match Pod''s node affinity/selector,
        5 node(s) were unschedulable. preemption: 0/7 nodes are available: 7 Preemption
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
      pod-template-hash: 695d4f7b94
    name: web-695d4f7b94
    namespace: handed-over-surge
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: web
      uid: 3b2a885a-6f1f-47ff-ae60-c6c881a3125e
    uid: 71a3a7bf-05ca-4466-a6d5-0804895b39b6
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: web
        pod-template-hash: 695d4f7b94
    template:
      metadata:
        labels:
          app: web
          pod-template-hash: 695d4f7b94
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
          pool: handed-over-surge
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
    namespace: handed-over-surge
    uid: 3b2a885a-6f1f-47ff-ae60-c6c881a3125e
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
          pool: handed-over-surge
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:48Z"
      lastUpdateTime: "2026-12-25T17:07:49Z"
      message: ReplicaSet "web-695d4f7b94" has successfully progressed.
      reason: NewReplicaSetAvailable
      status: "True"
      type: Progressing
    - lastTransitionTime: "2026-12-25T17:07:57Z"
      lastUpdateTime: "2026-12-25T17:07:57Z"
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
    creationTimestamp: "2026-12-25T17:07:56Z"
    generation: 1
    labels:
      podberth.dev/filed-by-podberth: "true"
      podberth.dev/node-uid: 9d590d9e-16ae-4cba-abae-01db68427cda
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
      time: "2026-12-25T17:07:57Z"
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
      time: "2026-12-25T17:07:56Z"
    name: web-695d4f7b94-4wkzh-d74af6fee3
    namespace: handed-over-surge
    uid: eab71453-7fdb-40ae-a38c-84deccdc234c
  spec:
    intent: Eviction
    requester: podberth.dev/drain
    target:
      pod:
        name: web-695d4f7b94-4wkzh
        uid: eded18c4-f633-4739-8b25-636c8212e6c9
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:56Z"
      message: 'podberth.dev/surge: The replacement web-695d4f7b94-7s9nc cannot be
        scheduled: 0/7 nodes are available: 2 node(s) didn''t match Pod''s node affinity/selector,
        5 node(s) were unschedulable. preemption: 0/7 nodes are available: 7 Preemption
        is not helpful for scheduling.'
      observedGeneration: 1
      reason: AwaitingEviction
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-25T17:07:56Z"
      message: 'podberth.dev/surge: The replacement web-695d4f7b94-7s9nc cannot be
        scheduled: 0/7 nodes are available: 2 node(s) didn''t match Pod''s node affinity/selector,
        5 node(s) were unschedulable. preemption: 0/7 nodes are available: 7 Preemption
        is not helpful for scheduling.'
      observedGeneration: 1
      reason: AwaitingEviction
      status: "False"
      type: TargetEvicted
    observedGeneration: 1
- apiVersion: lifecycle.podberth.dev/v1alpha1
  kind: Eviction
  metadata:
    creationTimestamp: "2026-12-25T17:07:56Z"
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
      time: "2026-12-25T17:07:57Z"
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
      time: "2026-12-25T17:07:57Z"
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
            k:{"uid":"eab71453-7fdb-40ae-a38c-84deccdc234c"}: {}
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
      time: "2026-12-25T17:07:56Z"
    name: pod-1-web-695d4f7b94-4wkzh
    namespace: handed-over-surge
    ownerReferences:
    - apiVersion: lifecycle.podberth.dev/v1alpha1
      kind: EvictionRequest
      name: web-695d4f7b94-4wkzh-d74af6fee3
      uid: eab71453-7fdb-40ae-a38c-84deccdc234c
    uid: 9bcdee7f-8407-44a5-bd1d-0d45648053a2
  spec:
    target:
      pod:
        name: web-695d4f7b94-4wkzh
        uid: eded18c4-f633-4739-8b25-636c8212e6c9
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:56Z"
      message: 'podberth.dev/surge: The replacement web-695d4f7b94-7s9nc cannot be
        scheduled: 0/7 nodes are available: 2 node(s) didn''t match Pod''s node affinity/selector,
        5 node(s) were unschedulable. preemption: 0/7 nodes are available: 7 Preemption
        is not helpful for scheduling.'
      observedGeneration: 1
      reason: AwaitingEviction
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-25T17:07:56Z"
      message: 'podberth.dev/surge: The replacement web-695d4f7b94-7s9nc cannot be
        scheduled: 0/7 nodes are available: 2 node(s) didn''t match Pod''s node affinity/selector,
        5 node(s) were unschedulable. preemption: 0/7 nodes are available: 7 Preemption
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
    - heartbeatTime: "2026-12-25T17:07:57Z"
      message: 'The replacement web-695d4f7b94-7s9nc cannot be scheduled: 0/7 nodes
        are available: 2 node(s) didn''t match Pod''s node affinity/selector, 5 node(s)
        were unschedulable. preemption: 0/7 nodes are available: 7 Preemption is not
        helpful for scheduling.'
      name: podberth.dev/surge
      startTime: "2026-12-25T17:07:56Z"
    - name: imperative-eviction.k8s.io/evictor
    targetResponders:
    - name: podberth.dev/surge
      priority: 5000
      state: Active
    - name: imperative-eviction.k8s.io/evictor
      priority: 100
      state: Inactive
