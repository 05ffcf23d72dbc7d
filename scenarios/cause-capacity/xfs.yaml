allocationSets:
  - allocationStrategy: AllocatePerCompute
    label: xfs
    minimumCapacity: 1611686477824
