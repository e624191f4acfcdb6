# Descriptions and validation rules of the CRDs, by field. Run go generate ./... after a change.
# They are the native API's rules, less those that need a clock.
shared:
  participant: &participant
    maxLength: 317
    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
  fields: &fields
    .apiVersion:
      description: Always lifecycle.podberth.dev/v1alpha1.
    .kind:
      description: The kind of this object.
    .spec.target:
      description: What is to be evicted. It cannot be changed.
      required: [pod]
    .spec.target.pod:
      description: A pod in this object's namespace.
    .spec.target.pod.name:
      description: The pod's name.
      maxLength: 253
      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
    .spec.target.pod.uid:
      description: The pod's metadata.uid. A later pod of the same name is never touched.
      maxLength: 36
      pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
    .status.observedGeneration:
      description: The last generation that a controller has seen. While it is absent, none has picked this up.
      minimum: 1
      x-kubernetes-validations:
        - {rule: self >= oldSelf, message: cannot decrease}
    .status.conditions[].type:
      description: TargetEvicted, Failed, or a type of another writer.
    .status.conditions[].status:
      description: Whether the condition holds.
    .status.conditions[].reason:
      description: The cause in one word, such as AwaitingEviction, PodDeleted or CanceledDueToNoRequesters.
    .status.conditions[].message:
      description: The cause as a sentence. During an eviction, the active responder's latest message.
    .status.conditions[].lastTransitionTime:
      description: When the status last flipped.
    .status.conditions[].observedGeneration:
      description: The generation that the condition describes.
  keepsGeneration: &keepsGeneration
    rule: '!has(oldSelf.observedGeneration) || has(self.observedGeneration)'
    message: observedGeneration cannot be removed
  keepsStatus: &keepsStatus
    rule: '!has(oldSelf.status) || has(self.status)'
    message: status cannot be removed

files:
  lifecycle.podberth.dev_evictionrequests.yaml:
    <<: *fields
    .:
      description: One requester's wish that one pod be evicted. Whoever may create it can evict any pod of the namespace.
      x-kubernetes-validations: [*keepsStatus]
    .spec:
      description: Who asks, and for which pod.
    .spec.requester:
      <<: *participant
      description: Who asks, as a domain-prefixed name such as example.com/upgrade. It cannot be changed.
      x-kubernetes-validations:
        - {rule: self == oldSelf, message: field is immutable}
        - rule: '!self.matches("^([^/]*[.])?(k8s|kubernetes)[.]io/")'
          message: the domains k8s.io and kubernetes.io are reserved
    .spec.intent:
      description: Eviction asks for it, and Withdrawn takes that back. The eviction is canceled when nobody asks any more.
    .status:
      description: How the pod's eviction stands, written by the controller.
      x-kubernetes-validations: [*keepsGeneration]
    .status.conditions:
      description: TargetEvicted and Failed, copied from the pod's Eviction. A new attempt resets Failed.
      maxItems: 100

  lifecycle.podberth.dev_evictions.yaml:
    <<: *fields
    .:
      description: One attempt to evict one pod, for all who request it. The controller creates it, and responders report in it.
      x-kubernetes-validations: [*keepsStatus]
    .spec:
      description: Which pod this is about.
    .status:
      description: Whose turn it is, and what each responder has reported.
      x-kubernetes-validations:
        - *keepsGeneration
        - rule: >-
            !has(oldSelf.conditions) || ['Failed', 'TargetEvicted'].all(kind,
            !oldSelf.conditions.exists(c, c.type == kind && c.status == 'True') ||
            has(self.conditions) && self.conditions.exists(c, c.type == kind && c.status == 'True'))
          message: a true Failed or TargetEvicted condition cannot be reverted
        - rule: '!has(oldSelf.targetResponders) || size(oldSelf.targetResponders) == 0 || has(self.targetResponders)'
          message: targetResponders cannot be removed
        - rule: >-
            (has(self.targetResponders) ? size(self.targetResponders) : 0) == (has(self.responders) ? size(self.responders) : 0) &&
            (!has(self.responders) || self.responders.all(r, self.targetResponders.exists(t, t.name == r.name)))
          message: responders must have the same names as targetResponders
        - rule: >-
            !has(self.responders) || !has(self.targetResponders) || self.targetResponders.all(t, self.responders.all(r, r.name != t.name ||
            (t.state != 'Active' || has(r.startTime)) && (t.state != 'Completed' || has(r.completionTime))))
          message: an Active responder needs a startTime, and a Completed one a completionTime
        - rule: >-
            !has(oldSelf.responders) || size(oldSelf.responders) == 0 || !has(self.responders) || self.responders.all(r,
            self.targetResponders.exists(t, t.name == r.name && t.state == 'Active') || r in oldSelf.responders)
          message: only the Active responder's entry may change
        - rule: >-
            !has(self.targetResponders) || !has(self.conditions) || self.targetResponders.all(t, t.state != 'Active') ||
            !self.conditions.exists(c, c.type in ['Failed', 'TargetEvicted'] && c.status == 'True')
          message: no responder can be Active once the eviction has ended
    .status.conditions:
      description: TargetEvicted is true once the pod is gone or has stopped, and Failed once this attempt has ended without that. Either is final.
      maxItems: 100
    .status.conditions[]:
      x-kubernetes-validations:
        - rule: "!(oldSelf.type in ['Failed', 'TargetEvicted']) || oldSelf.status != 'True' || self.reason == oldSelf.reason"
          message: the reason of a true Failed or TargetEvicted condition cannot change
    .status.requesters:
      description: Everyone who has asked for this eviction, including those who have withdrawn.
      maxItems: 100
    .status.requesters[].name:
      <<: *participant
      description: The requester's name.
    .status.requesters[].intent:
      description: Whether the requester still asks.
    .status.targetResponders:
      description: The responders and whose turn it is. The controller fixes the list when the eviction begins.
      maxItems: 11
      x-kubernetes-validations:
        - rule: size(oldSelf) == 0 || size(self) == size(oldSelf) && self.all(t, oldSelf.exists(o, o.name == t.name))
          message: must keep the same responders
        - rule: size(self.filter(t, t.state == 'Active')) <= 1
          message: only one responder can be Active
        - rule: self.all(t, t.state == 'Inactive' || self.all(o, o.priority <= t.priority || !(o.state in ['Inactive', 'Active'])))
          message: responders take their turns by descending priority
    .status.targetResponders[]:
      x-kubernetes-validations:
        - rule: "self.name == 'imperative-eviction.k8s.io/evictor' ? self.priority == 100 : self.priority >= 1000"
          message: the evictor has priority 100, and other responders at least 1000
        - rule: self.priority == oldSelf.priority
          message: priority cannot change
        - rule: >-
            self.state == oldSelf.state || oldSelf.state == 'Inactive' && self.state == 'Active' ||
            oldSelf.state == 'Active' && self.state != 'Inactive'
          message: state goes from Inactive to Active, and from there to Completed, Interrupted or Canceled
    .status.targetResponders[].name:
      <<: *participant
      description: The responder's name.
    .status.targetResponders[].priority:
      description: The higher, the earlier its turn. The ordinary eviction comes last, at 100.
      minimum: 0
      maximum: 100000
    .status.targetResponders[].state:
      description: Inactive before its turn and Active during it. Then Completed if it said so, Interrupted if it fell silent, or Canceled if every request was withdrawn.
    .status.responders:
      description: Each responder's own report. Only the Active one may write, by server-side apply under its own name.
      maxItems: 11
    .status.responders[]:
      x-kubernetes-validations:
        - rule: '!has(oldSelf.startTime) || has(self.startTime) && self.startTime == oldSelf.startTime'
          message: startTime cannot change once set
        - rule: '!has(oldSelf.completionTime) || has(self.completionTime) && self.completionTime == oldSelf.completionTime'
          message: completionTime cannot change once set
        - rule: '!has(oldSelf.heartbeatTime) || has(self.heartbeatTime) && self.heartbeatTime >= oldSelf.heartbeatTime'
          message: heartbeatTime cannot be removed or decreased
        - rule: >-
            (!has(self.heartbeatTime) || has(self.startTime) && self.heartbeatTime >= self.startTime) &&
            (!has(self.expectedCompletionTime) || has(self.startTime) && self.expectedCompletionTime >= self.startTime) &&
            (!has(self.completionTime) || has(self.startTime) && self.completionTime >= self.startTime)
          message: no time can be set without startTime, or before it
    .status.responders[].name:
      <<: *participant
      description: The responder's name.
    .status.responders[].startTime:
      description: When its turn began, set by the controller.
    .status.responders[].heartbeatTime:
      description: Its last sign of life. After 20 minutes without one, or the controller's shorter deadline, the next responder takes over.
    .status.responders[].expectedCompletionTime:
      description: When it expects to be done, if it can tell.
    .status.responders[].completionTime:
      description: When it finished or declined. Setting this hands the pod to the next responder.
    .status.responders[].message:
      description: What it is doing or waiting for, for people.
      maxLength: 4000
