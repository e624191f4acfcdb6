- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
