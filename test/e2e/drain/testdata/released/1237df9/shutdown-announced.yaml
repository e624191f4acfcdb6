capturedAt: "2026-12-25T17:08:09Z"
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-25T17:07:49Z"
    labels:
      kubernetes.io/metadata.name: shutdown-announced
    name: shutdown-announced
    uid: b84e816e-1399-4f37-b09c-c2f18ae855d8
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
      podberth.dev/shutdown: '{"version":1,"nodeUID":"46f295f9-131b-4c38-87a9-7dea78008211","bootID":"boot-1","since":"2026-12-25T17:07:58Z","confirmed":true}'
    creationTimestamp: "2026-12-25T17:07:49Z"
    labels:
      beta.kubernetes.io/os: linux
      kubernetes.io/hostname: shutdown-announced-a
      kubernetes.io/os: linux
      pool: shutdown-announced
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
            v:"10.64.6.0/24": {}
      manager: rights.test
      operation: Update
      time: "2026-12-25T17:07:49Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:conditions:
            k:{"type":"GracefulNodeShutdownInProgress"}:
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
      time: "2026-12-25T17:07:58Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:podberth.dev/shutdown: {}
      manager: podberth-maintenance
      operation: Update
      time: "2026-12-25T17:07:58Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:conditions:
            k:{"type":"Ready"}:
              f:lastHeartbeatTime: {}
              f:lastTransitionTime: {}
              f:message: {}
              f:reason: {}
              f:status: {}
          f:nodeInfo:
            f:bootID: {}
      manager: rights.test
      operation: Update
      subresource: status
      time: "2026-12-25T17:07:58Z"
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
      time: "2026-12-25T17:08:01Z"
    name: shutdown-announced-a
    uid: 46f295f9-131b-4c38-87a9-7dea78008211
  spec:
    podCIDR: 10.64.6.0/24
    podCIDRs:
    - 10.64.6.0/24
    taints:
    - effect: NoSchedule
      key: node.kubernetes.io/not-ready
      timeAdded: "2026-12-25T17:07:58Z"
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      timeAdded: "2026-12-25T17:08:01Z"
  status:
    addresses:
    - address: 10.63.0.6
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
    - lastHeartbeatTime: "2026-12-25T17:07:58Z"
      lastTransitionTime: "2026-12-25T17:07:58Z"
      message: 'podberth: the kubelet began a graceful shutdown'
      reason: NodeShutdown
      status: "True"
      type: GracefulNodeShutdownInProgress
    - lastHeartbeatTime: "2026-12-25T17:07:58Z"
      lastTransitionTime: "2026-12-25T17:07:58Z"
      message: node is shutting down
      reason: KubeletNotReady
      status: "False"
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
    creationTimestamp: "2026-12-25T17:07:49Z"
    generateName: web-598d5b54b-
    generation: 1
    labels:
      app: web
      pod-template-hash: 598d5b54b
    name: web-598d5b54b-b5hjw
    namespace: shutdown-announced
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: web-598d5b54b
      uid: eed48e80-26c0-4029-b57b-b9a562aeb8fa
    uid: 5406ecf2-aad9-4b51-a3c4-af75598033d5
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
        name: kube-api-access-6mkcq
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: shutdown-announced-a
    nodeSelector:
      pool: shutdown-announced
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
    - name: kube-api-access-6mkcq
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
    hostIP: 10.63.0.6
    phase: Running
    podIP: 10.64.6.1
    podIPs:
    - ip: 10.64.6.1
    qosClass: BestEffort
    startTime: "2026-12-25T17:07:49Z"
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    annotations:
      deployment.kubernetes.io/desired-replicas: "1"
      deployment.kubernetes.io/max-replicas: "2"
      deployment.kubernetes.io/revision: "1"
    creationTimestamp: "2026-12-25T17:07:49Z"
    generation: 1
    labels:
      app: web
      pod-template-hash: 598d5b54b
    name: web-598d5b54b
    namespace: shutdown-announced
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: web
      uid: d42cc0c9-8930-48d2-ae00-d04df9ed6d17
    uid: eed48e80-26c0-4029-b57b-b9a562aeb8fa
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: web
        pod-template-hash: 598d5b54b
    template:
      metadata:
        labels:
          app: web
          pod-template-hash: 598d5b54b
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
          pool: shutdown-announced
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
    namespace: shutdown-announced
    uid: d42cc0c9-8930-48d2-ae00-d04df9ed6d17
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
          pool: shutdown-announced
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    availableReplicas: 1
    conditions:
    - lastTransitionTime: "2026-12-25T17:07:49Z"
      lastUpdateTime: "2026-12-25T17:07:49Z"
      message: Deployment has minimum availability.
      reason: MinimumReplicasAvailable
      status: "True"
      type: Available
    - lastTransitionTime: "2026-12-25T17:07:49Z"
      lastUpdateTime: "2026-12-25T17:07:49Z"
      message: ReplicaSet "web-598d5b54b" has successfully progressed.
      reason: NewReplicaSetAvailable
      status: "True"
      type: Progressing
    observedGeneration: 1
    readyReplicas: 1
    replicas: 1
    terminatingReplicas: 0
    updatedReplicas: 1
