allocationSets:
  - allocationStrategy: AllocateAcrossServers
    label: ost
    minimumCapacity: 164926744166400
    constraints: {labels: [tier=large]}
