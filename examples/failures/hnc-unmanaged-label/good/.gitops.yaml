hnc:
  managedLabels: ["team"]
