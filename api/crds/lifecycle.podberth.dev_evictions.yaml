---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: evictions.lifecycle.podberth.dev
spec:
  group: lifecycle.podberth.dev
  names:
    categories:
    - podberth
    kind: Eviction
    listKind: EvictionList
    plural: evictions
    shortNames:
    - pbevict
    singular: eviction
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.target.pod.name
      name: Pod
      type: string
    - jsonPath: .status.targetResponders[?(@.state=="Active")].name
      name: Responder
      type: string
    - jsonPath: .status.conditions[?(@.type=="TargetEvicted")].status
      name: Evicted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Failed")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Failed")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One attempt to evict one pod, for all who request it. The controller
          creates it, and responders report in it.
        properties:
          apiVersion:
            description: Always lifecycle.podberth.dev/v1alpha1.
            type: string
          kind:
            description: The kind of this object.
            type: string
          metadata:
            type: object
          spec:
            description: Which pod this is about.
            properties:
              target:
                description: What is to be evicted. It cannot be changed.
                properties:
                  pod:
                    description: A pod in this object's namespace.
                    properties:
                      name:
                        description: The pod's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      uid:
                        description: The pod's metadata.uid. A later pod of the same
                          name is never touched.
                        maxLength: 36
                        pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                        type: string
                    required:
                    - name
                    - uid
                    type: object
                required:
                - pod
                type: object
                x-kubernetes-validations:
                - message: field is immutable
                  rule: self == oldSelf
            required:
            - target
            type: object
          status:
            description: Whose turn it is, and what each responder has reported.
            properties:
              conditions:
                description: TargetEvicted is true once the pod is gone or has stopped,
                  and Failed once this attempt has ended without that. Either is final.
                items:
                  description: One entry.
                  properties:
                    lastTransitionTime:
                      description: When the status last flipped.
                      format: date-time
                      type: string
                    message:
                      description: The cause as a sentence. During an eviction, the
                        active responder's latest message.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation that the condition describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: The cause in one word, such as AwaitingEviction,
                        PodDeleted or CanceledDueToNoRequesters.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: TargetEvicted, Failed, or a type of another writer.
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
                  x-kubernetes-validations:
                  - message: the reason of a true Failed or TargetEvicted condition
                      cannot change
                    rule: '!(oldSelf.type in [''Failed'', ''TargetEvicted'']) || oldSelf.status
                      != ''True'' || self.reason == oldSelf.reason'
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The last generation that a controller has seen. While
                  it is absent, none has picked this up.
                format: int64
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: cannot decrease
                  rule: self >= oldSelf
              requesters:
                description: Everyone who has asked for this eviction, including those
                  who have withdrawn.
                items:
                  description: One entry.
                  properties:
                    intent:
                      description: Whether the requester still asks.
                      enum:
                      - Eviction
                      - Withdrawn
                      type: string
                    name:
                      description: The requester's name.
                      maxLength: 317
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                  required:
                  - intent
                  - name
                  type: object
                  x-kubernetes-map-type: atomic
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              responders:
                description: Each responder's own report. Only the Active one may
                  write, by server-side apply under its own name.
                items:
                  description: One entry.
                  properties:
                    completionTime:
                      description: When it finished or declined. Setting this hands
                        the pod to the next responder.
                      format: date-time
                      type: string
                    expectedCompletionTime:
                      description: When it expects to be done, if it can tell.
                      format: date-time
                      type: string
                    heartbeatTime:
                      description: Its last sign of life. After 20 minutes without
                        one, or the controller's shorter deadline, the next responder
                        takes over.
                      format: date-time
                      type: string
                    message:
                      description: What it is doing or waiting for, for people.
                      maxLength: 4000
                      type: string
                    name:
                      description: The responder's name.
                      maxLength: 317
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    startTime:
                      description: When its turn began, set by the controller.
                      format: date-time
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-map-type: granular
                  x-kubernetes-validations:
                  - message: startTime cannot change once set
                    rule: '!has(oldSelf.startTime) || has(self.startTime) && self.startTime
                      == oldSelf.startTime'
                  - message: completionTime cannot change once set
                    rule: '!has(oldSelf.completionTime) || has(self.completionTime)
                      && self.completionTime == oldSelf.completionTime'
                  - message: heartbeatTime cannot be removed or decreased
                    rule: '!has(oldSelf.heartbeatTime) || has(self.heartbeatTime)
                      && self.heartbeatTime >= oldSelf.heartbeatTime'
                  - message: no time can be set without startTime, or before it
                    rule: (!has(self.heartbeatTime) || has(self.startTime) && self.heartbeatTime
                      >= self.startTime) && (!has(self.expectedCompletionTime) ||
                      has(self.startTime) && self.expectedCompletionTime >= self.startTime)
                      && (!has(self.completionTime) || has(self.startTime) && self.completionTime
                      >= self.startTime)
                maxItems: 11
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              targetResponders:
                description: The responders and whose turn it is. The controller fixes
                  the list when the eviction begins.
                items:
                  description: One entry.
                  properties:
                    name:
                      description: The responder's name.
                      maxLength: 317
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    priority:
                      description: The higher, the earlier its turn. The ordinary
                        eviction comes last, at 100.
                      format: int32
                      maximum: 100000
                      minimum: 0
                      type: integer
                    state:
                      description: Inactive before its turn and Active during it.
                        Then Completed if it said so, Interrupted if it fell silent,
                        or Canceled if every request was withdrawn.
                      enum:
                      - Active
                      - Canceled
                      - Completed
                      - Inactive
                      - Interrupted
                      type: string
                  required:
                  - name
                  - priority
                  - state
                  type: object
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                  - message: the evictor has priority 100, and other responders at
                      least 1000
                    rule: 'self.name == ''imperative-eviction.k8s.io/evictor'' ? self.priority
                      == 100 : self.priority >= 1000'
                  - message: priority cannot change
                    rule: self.priority == oldSelf.priority
                  - message: state goes from Inactive to Active, and from there to
                      Completed, Interrupted or Canceled
                    rule: self.state == oldSelf.state || oldSelf.state == 'Inactive'
                      && self.state == 'Active' || oldSelf.state == 'Active' && self.state
                      != 'Inactive'
                maxItems: 11
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: must keep the same responders
                  rule: size(oldSelf) == 0 || size(self) == size(oldSelf) && self.all(t,
                    oldSelf.exists(o, o.name == t.name))
                - message: only one responder can be Active
                  rule: size(self.filter(t, t.state == 'Active')) <= 1
                - message: responders take their turns by descending priority
                  rule: self.all(t, t.state == 'Inactive' || self.all(o, o.priority
                    <= t.priority || !(o.state in ['Inactive', 'Active'])))
            type: object
            x-kubernetes-validations:
            - message: observedGeneration cannot be removed
              rule: '!has(oldSelf.observedGeneration) || has(self.observedGeneration)'
            - message: a true Failed or TargetEvicted condition cannot be reverted
              rule: '!has(oldSelf.conditions) || [''Failed'', ''TargetEvicted''].all(kind,
                !oldSelf.conditions.exists(c, c.type == kind && c.status == ''True'')
                || has(self.conditions) && self.conditions.exists(c, c.type == kind
                && c.status == ''True''))'
            - message: targetResponders cannot be removed
              rule: '!has(oldSelf.targetResponders) || size(oldSelf.targetResponders)
                == 0 || has(self.targetResponders)'
            - message: responders must have the same names as targetResponders
              rule: '(has(self.targetResponders) ? size(self.targetResponders) : 0)
                == (has(self.responders) ? size(self.responders) : 0) && (!has(self.responders)
                || self.responders.all(r, self.targetResponders.exists(t, t.name ==
                r.name)))'
            - message: an Active responder needs a startTime, and a Completed one
                a completionTime
              rule: '!has(self.responders) || !has(self.targetResponders) || self.targetResponders.all(t,
                self.responders.all(r, r.name != t.name || (t.state != ''Active''
                || has(r.startTime)) && (t.state != ''Completed'' || has(r.completionTime))))'
            - message: only the Active responder's entry may change
              rule: '!has(oldSelf.responders) || size(oldSelf.responders) == 0 ||
                !has(self.responders) || self.responders.all(r, self.targetResponders.exists(t,
                t.name == r.name && t.state == ''Active'') || r in oldSelf.responders)'
            - message: no responder can be Active once the eviction has ended
              rule: '!has(self.targetResponders) || !has(self.conditions) || self.targetResponders.all(t,
                t.state != ''Active'') || !self.conditions.exists(c, c.type in [''Failed'',
                ''TargetEvicted''] && c.status == ''True'')'
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: status cannot be removed
          rule: '!has(oldSelf.status) || has(self.status)'
    selectableFields:
    - jsonPath: .spec.target.pod.name
    served: true
    storage: true
    subresources:
      status: {}
