allocationSets:
  - allocationStrategy: AllocateAcrossServers
    label: ost
    minimumCapacity: 3298534883328
