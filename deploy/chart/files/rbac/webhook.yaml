- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
