allocationSets:
  - allocationStrategy: AllocateAcrossServers
    label: ost
    minimumCapacity: 65970697666560
    constraints: {count: 2}
