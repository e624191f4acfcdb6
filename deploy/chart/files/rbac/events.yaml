- apiGroups: [""]
  resources: [events]
  verbs: [create]
