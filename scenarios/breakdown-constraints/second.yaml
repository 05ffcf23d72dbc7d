allocationSets:
  - allocationStrategy: AllocateAcrossServers
    label: ost
    minimumCapacity: 32212254720
    constraints: {labels: [dws.cray.hpe.com/storage=Rabbit], scale: 4}
  - allocationStrategy: AllocateAcrossServers
    label: mgtmdt
    minimumCapacity: 6442450944
    constraints: {labels: [dws.cray.hpe.com/storage=Rabbit], count: 1, colocation: [{type: exclusive, key: lustre-mgt}]}
