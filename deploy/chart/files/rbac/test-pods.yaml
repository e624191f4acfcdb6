- apiGroups: [batch]
  resources: [jobs]
  verbs: [create, delete]
