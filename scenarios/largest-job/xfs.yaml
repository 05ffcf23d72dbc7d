allocationSets:
  - allocationStrategy: AllocatePerCompute
    label: xfs
    minimumCapacity: 1099511627776
