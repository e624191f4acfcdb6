---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: evictionrequests.lifecycle.podberth.dev
spec:
  group: lifecycle.podberth.dev
  names:
    categories:
    - podberth
    kind: EvictionRequest
    listKind: EvictionRequestList
    plural: evictionrequests
    shortNames:
    - pbreq
    singular: evictionrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.target.pod.name
      name: Pod
      type: string
    - jsonPath: .spec.requester
      name: Requester
      type: string
    - jsonPath: .spec.intent
      name: Intent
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
        description: One requester's wish that one pod be evicted. Whoever may create
          it can evict any pod of the namespace.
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
            description: Who asks, and for which pod.
            properties:
              intent:
                description: Eviction asks for it, and Withdrawn takes that back.
                  The eviction is canceled when nobody asks any more.
                enum:
                - Eviction
                - Withdrawn
                type: string
              requester:
                description: Who asks, as a domain-prefixed name such as example.com/upgrade.
                  It cannot be changed.
                maxLength: 317
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: field is immutable
                  rule: self == oldSelf
                - message: the domains k8s.io and kubernetes.io are reserved
                  rule: '!self.matches("^([^/]*[.])?(k8s|kubernetes)[.]io/")'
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
            - intent
            - requester
            - target
            type: object
          status:
            description: How the pod's eviction stands, written by the controller.
            properties:
              conditions:
                description: TargetEvicted and Failed, copied from the pod's Eviction.
                  A new attempt resets Failed.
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
            type: object
            x-kubernetes-validations:
            - message: observedGeneration cannot be removed
              rule: '!has(oldSelf.observedGeneration) || has(self.observedGeneration)'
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
