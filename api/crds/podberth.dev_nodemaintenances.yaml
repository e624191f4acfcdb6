---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: nodemaintenances.podberth.dev
spec:
  group: podberth.dev
  names:
    kind: NodeMaintenance
    listKind: NodeMaintenanceList
    plural: nodemaintenances
    shortNames:
    - pbmaint
    singular: nodemaintenance
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.stage
      name: Stage
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Done
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeMaintenance asks for a set of nodes to be announced, cordoned or drained.
          Deleting it releases the nodes. Whoever may write one may evict or delete any pod in the cluster.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodeMaintenanceSpec names the nodes and says what should
              happen to them.
            properties:
              attempt:
                default: 0
                description: 'Attempt starts the maintenance over when it is raised:
                  the nodes are chosen again, released ones included.'
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: attempt can only be raised
                  rule: self >= oldSelf
              cordonFirst:
                description: |-
                  CordonFirst cordons every node at the start, as kubectl drain does.
                  Otherwise a node is softly tainted until its turn.
                type: boolean
              drain:
                description: Drain holds the options of the drain.
                properties:
                  allowDowntime:
                    description: AllowDowntime names the pods or workloads that surge
                      need not protect, as [KIND/]NAMESPACE/NAME.
                    items:
                      maxLength: 400
                      type: string
                    maxItems: 200
                    type: array
                    x-kubernetes-list-type: atomic
                  deleteEmptyDirData:
                    description: DeleteEmptyDirData also removes pods that have an
                      emptyDir volume, whose data is lost.
                    type: boolean
                  disableEviction:
                    description: DisableEviction deletes pods directly, past their
                      budgets and responders.
                    type: boolean
                  force:
                    description: Force also removes pods that declare no controller.
                      Nothing recreates them.
                    type: boolean
                  gracePeriodSeconds:
                    description: GracePeriodSeconds replaces each pod's own grace
                      period.
                    format: int64
                    minimum: 0
                    type: integer
                  handoverDelay:
                    description: HandoverDelay is how long, under surge, a pod is
                      out of its Services before it is evicted. Unset, it is 3s; 0s
                      turns the handover off.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration from 0s to 5m
                      rule: duration(self) >= duration('0s') && duration(self) <=
                        duration('5m')
                  ignoreDaemonSets:
                    description: IgnoreDaemonSets leaves DaemonSet pods where they
                      are. Without it, they refuse the drain.
                    type: boolean
                  podSelector:
                    description: PodSelector limits the drain to pods with these labels,
                      written as for kubectl.
                    maxLength: 2048
                    type: string
                  skipWaitForDeleteTimeoutSeconds:
                    description: SkipWaitForDeleteTimeoutSeconds ignores pods whose
                      deletionTimestamp is older than this.
                    format: int64
                    minimum: 0
                    type: integer
                  surge:
                    description: Surge moves pods replacement-first where eviction
                      would be an outage or never allowed, and holds those that cannot
                      move so.
                    type: boolean
                  timeout:
                    description: Timeout stops a node's drain after this long, such
                      as 30m. The cordon stays.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration such as 90s or 30m
                      rule: duration(self) >= duration('0s')
                  waitForCapacity:
                    description: WaitForCapacity cordons a node and evicts nothing
                      until its pods have room and addresses elsewhere.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: surge promises no outage, which disableEviction cannot
                    keep
                  rule: '!(has(self.surge) && self.surge && has(self.disableEviction)
                    && self.disableEviction)'
              failurePolicy:
                default: Hold
                description: |-
                  FailurePolicy says what follows when a node cannot be drained. Hold keeps trying, and starts no node in its place.
                  Continue gives the node up where kubectl drain would, and starts the next.
                enum:
                - Hold
                - Continue
                type: string
              maxParallel:
                default: 1
                description: MaxParallel is how many nodes drain at once. A drained
                  node counts until the workloads that it displaced are Ready again.
                format: int32
                minimum: 1
                type: integer
              maxUnavailable:
                description: |-
                  MaxUnavailable caps the nodes that are cordoned and not yet released. The next node waits for a release.
                  Unset, there is no cap.
                format: int32
                minimum: 1
                type: integer
              nodeNames:
                description: NodeNames are the nodes, in the order in which they are
                  drained.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 2000
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              nodeSelector:
                description: NodeSelector chooses the nodes by label, once, at the
                  start. They are drained in the order of their names.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: 'an empty selector would match every node: if you mean
                    that, require that kubernetes.io/hostname exists'
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                    && size(self.matchExpressions) > 0)
              paused:
                description: Paused starts no further node and withdraws the evictions
                  that have not happened yet. Cordons stay.
                type: boolean
              reason:
                description: Reason is shown in the nodes' conditions and Events,
                  and by podberth status.
                maxLength: 256
                type: string
              settleTimeoutSeconds:
                description: |-
                  SettleTimeoutSeconds limits the wait for displaced workloads before the next node starts, and skips it
                  for pods that cannot be scheduled. Unset, the wait has no limit.
                format: int32
                minimum: 0
                type: integer
              stage:
                default: Drain
                description: 'Stage is how far to go: Planned only announces, Cordon
                  stops new pods, Drain also removes the pods.'
                enum:
                - Planned
                - Cordon
                - Drain
                type: string
            type: object
            x-kubernetes-validations:
            - message: set exactly one of nodeNames and nodeSelector
              rule: has(self.nodeNames) != has(self.nodeSelector)
            - message: 'the nodes were fixed at the start: raise attempt in the same
                change to choose them again'
              rule: 'self.attempt != oldSelf.attempt || (has(self.nodeNames) ? has(oldSelf.nodeNames)
                && self.nodeNames == oldSelf.nodeNames : has(self.nodeSelector) &&
                has(oldSelf.nodeSelector) && self.nodeSelector == oldSelf.nodeSelector)'
            - message: cordonFirst and the stage Cordon cordon every node, which maxUnavailable
                forbids
              rule: '!has(self.maxUnavailable) || (self.stage != ''Cordon'' && !(has(self.cordonFirst)
                && self.cordonFirst))'
          status:
            description: NodeMaintenanceStatus is how far a maintenance has come.
            properties:
              attempt:
                description: Attempt is the attempt for which the nodes were chosen.
                format: int32
                type: integer
              conditions:
                description: Conditions holds Complete, which is True once every node
                  has reached the stage, is released or is gone.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              message:
                description: Message says what the maintenance is waiting for.
                type: string
              nodes:
                description: Nodes are fixed by UID at the start, so that a replacement
                  never matches.
                items:
                  description: NodeStatus is how far one node has come.
                  properties:
                    displaced:
                      description: Displaced are the workloads that lost pods here
                        and have not been seen Ready again.
                      items:
                        description: Displaced is a workload that lost pods to a drain.
                        properties:
                          kind:
                            description: Kind is the workload's kind.
                            type: string
                          name:
                            description: Name is the workload's name.
                            type: string
                          namespace:
                            description: Namespace is the workload's namespace.
                            type: string
                          ready:
                            description: Ready is how many of its pods were Ready
                              before.
                            format: int32
                            type: integer
                        required:
                        - kind
                        - name
                        - namespace
                        - ready
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    message:
                      description: Message says what the node is waiting for, or why
                        it stopped.
                      type: string
                    name:
                      description: Name is the node's name.
                      type: string
                    phase:
                      description: Phase is Pending, Planned, Queued, Cordoned, WaitingForCapacity,
                        Draining, Drained, Stopped, Released or Gone.
                      type: string
                    pods:
                      description: Pods are the pods that must still go, and those
                        that came back and are not chased.
                      items:
                        description: PodStatus says what holds up one pod.
                        properties:
                          message:
                            description: Message is the reason, with its remedy where
                              there is one.
                            type: string
                          name:
                            description: Name is the pod's name.
                            type: string
                          namespace:
                            description: Namespace is the pod's namespace.
                            type: string
                          state:
                            description: State is Waiting, Evicting, Surging, Blocked,
                              Held, Refused, Terminating or Staying.
                            type: string
                        required:
                        - name
                        - namespace
                        - state
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    podsLeft:
                      description: PodsLeft is how many pods must still go. It is
                        known from the node's turn on.
                      format: int32
                      type: integer
                    since:
                      description: Since is when the phase began.
                      format: date-time
                      type: string
                    uid:
                      description: UID is empty for a named node that did not exist
                        at the start.
                      type: string
                  required:
                  - name
                  - phase
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status reflects.
                format: int64
                type: integer
              phase:
                description: Phase sums up the nodes.
                type: string
              progress:
                description: 'Progress is the nodes that have reached the stage, are
                  released or are gone, out of all: 3/50.'
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
