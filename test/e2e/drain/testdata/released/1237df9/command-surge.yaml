capturedAt: "2026-12-25T17:07:47Z"
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-25T17:07:42Z"
    labels:
      kubernetes.io/metadata.name: command-surge
    name: command-surge
    uid: 8eddab5f-df95-462b-b669-7b684a596eae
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
      podberth.dev/claim: '{"version":1,"holder":"laptop-vw5rdqlj","host":"laptop","pid":28684,"renewed":"2026-12-25T17:07:43Z"}'
      podberth.dev/maintenance: '{"version":1,"nodeUID":"16c374e4-d5a7-4b24-af05-53b53ab91e30","cordoned":true,"holds":[{"name":"drain-command-surge-a","source":"drain","order":0,"size":1,"plan":{"stage":"Drain","maxParallel":1,"cordonFirst":true,"failurePolicy":"Continue","attempt":0,"drain":{"surge":true}},"began":"2026-12-25T17:07:43Z","changed":"2026-12-25T17:07:43Z","phase":"Draining","since":"2026-12-25T17:07:43Z","turn":"2026-12-25T17:07:43Z","podsLeft":1,"pods":[{"namespace":"command-surge","name":"web-85f675bc4b-vzbl9","state":"Surging","message":"The
        replacement web-85f675bc4b-dbkbk cannot be scheduled: 0/3 nodes are available:
        3 node(s) were unschedulable. preemption: 0/3 nodes are available: 3 Preemption
        is not helpful for scheduling."}],"surveyed":true,"taken":["d2779e25"]}]}'
    creationTimestamp: "2026-12-25T17:07:42Z"
    labels:
      beta.kubernetes.io/os: linux
      kubernetes.io/hostname: command-surge-a
      kubernetes.io/os: linux
      pool: command-surge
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
            v:"10.64.3.0/24": {}
      manager: rights.test
      operation: Update
      time: "2026-12-25T17:07:42Z"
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
      time: "2026-12-25T17:07:43Z"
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
      time: "2026-12-25T17:07:43Z"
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
      time: "2026-12-25T17:07:45Z"
    name: command-surge-a
    uid: 16c374e4-d5a7-4b24-af05-53b53ab91e30
  spec:
    podCIDR: 10.64.3.0/24
    podCIDRs:
    - 10.64.3.0/24
    taints:
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      timeAdded: "2026-12-25T17:07:43Z"
    unschedulable: true
  status:
    addresses:
    - address: 10.63.0.3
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
    - lastHeartbeatTime: "2026-12-25T17:07:43Z"
      lastTransitionTime: "2026-12-25T17:07:43Z"
      message: 'podberth: maintenance drain-command-surge-a'
      reason: MaintenanceStarted
      status: "False"
      type: MaintenancePlanned
    - lastHeartbeatTime: "2026-12-25T17:07:43Z"
      lastTransitionTime: "2026-12-25T17:07:43Z"
      message: 'podberth: maintenance drain-command-surge-a'
      reason: AdminRequested
      status: "True"
      type: MaintenanceInProgress
    - lastHeartbeatTime: "2026-12-25T17:07:43Z"
      lastTransitionTime: "2026-12-25T17:07:43Z"
      message: 'podberth: maintenance drain-command-surge-a'
      reason: AdminRequested
      status: "True"
      type: DrainInProgress
    - lastHeartbeatTime: "2026-12-25T17:07:43Z"
      lastTransitionTime: "2026-12-25T17:07:43Z"
      message: 'podberth: maintenance drain-command-surge-a'
      reason: Draining
      status: "False"
      type: Drained
    - lastHeartbeatTime: "2026-12-25T17:07:42Z"
      lastTransitionTime: "2026-12-25T17:07:42Z"
      reason: KubeletReady
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: amd64
      bootID: boot-7v2dv9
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
    creationTimestamp: "2026-12-25T17:07:44Z"
    generateName: web-85f675bc4b-
    generation: 1
    labels:
      app: web
      pod-template-hash: 85f675bc4b
    name: web-85f675bc4b-dbkbk
    namespace: command-surge
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: web-85f675bc4b
      uid: 96756d59-72c3-455f-bc58-9ae7d51d615e
    uid: b8dafefe-508f-46c6-beca-2c2c469271ee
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
        name: kube-api-access-g8qrl
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeSelector:
      pool: command-surge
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
    - name: kube-api-access-g8qrl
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
      lastTransitionTime: "2026-12-25T17:07:44Z"
      message: '0/3 nodes are available: 3 node(s) were unschedulable. preemption:
        0/3 nodes are available: 3 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    phase: Pending
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      podberth.dev/eviction-record: '{"version":1,"podUID":"d2779e25-578e-455b-a378-f810382677f0","keeper":"in-process","expiresAt":"2026-12-25T17:08:44Z","surge":{"deployment":{"name":"web","uid":"51c2d476-ac9a-4cf5-a5b1-d6b2b0f6273d"},"replicaSet":{"name":"web-85f675bc4b","uid":"96756d59-72c3-455f-bc58-9ae7d51d615e"},"hash":"85f675bc4b","released":true,"available":1,"newest":"2026-12-25T17:07:42Z","newestUIDs":["d2779e25-578e-455b-a378-f810382677f0"]}}'
    creationTimestamp: "2026-12-25T17:07:42Z"
    generateName: web-85f675bc4b-
    generation: 1
    labels:
      app: web
      podberth.dev/eviction-record: "true"
    name: web-85f675bc4b-vzbl9
    namespace: command-surge
    ownerReferences:
    - apiVersion: apps/v1
      kind: Deployment
      name: web
      uid: 51c2d476-ac9a-4cf5-a5b1-d6b2b0f6273d
    uid: d2779e25-578e-455b-a378-f810382677f0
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
        name: kube-api-access-4cpzp
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: command-surge-a
    nodeSelector:
      pool: command-surge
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
    - name: kube-api-access-4cpzp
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
      lastTransitionTime: "2026-12-25T17:07:42Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:42Z"
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:42Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:42Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T17:07:42Z"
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
          startedAt: "2026-12-25T17:07:42Z"
    hostIP: 10.63.0.3
    phase: Running
    podIP: 10.64.3.1
    podIPs:
    - ip: 10.64.3.1
    qosClass: BestEffort
    startTime: "2026-12-25T17:07:42Z"
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    annotations:
      deployment.kubernetes.io/desired-replicas: "1"
      deployment.kubernetes.io/max-replicas: "2"
      deployment.kubernetes.io/revision: "1"
    creationTimestamp: "2026-12-25T17:07:42Z"
    generation: 1
    labels:
      app: web
      pod-template-hash: 85f675bc4b
    name: web-85f675bc4b
    namespace: command-surge
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: web
      uid: 51c2d476-ac9a-4cf5-a5b1-d6b2b0f6273d
    uid: 96756d59-72c3-455f-bc58-9ae7d51d615e
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: web
        pod-template-hash: 85f675bc4b
    template:
      metadata:
        labels:
          app: web
          pod-template-hash: 85f675bc4b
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
          pool: command-surge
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
    creationTimestamp: "2026-12-25T17:07:42Z"
    generation: 1
    name: web
    namespace: command-surge
    uid: 51c2d476-ac9a-4cf5-a5b1-d6b2b0f6273d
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
          pool: command-surge
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:42Z"
      lastUpdateTime: "2026-12-25T17:07:43Z"
      message: ReplicaSet "web-85f675bc4b" has successfully progressed.
      reason: NewReplicaSetAvailable
      status: "True"
      type: Progressing
    - lastTransitionTime: "2026-12-25T17:07:44Z"
      lastUpdateTime: "2026-12-25T17:07:44Z"
      message: Deployment does not have minimum availability.
      reason: MinimumReplicasUnavailable
      status: "False"
      type: Available
    observedGeneration: 1
    replicas: 1
    terminatingReplicas: 0
    unavailableReplicas: 1
    updatedReplicas: 1
