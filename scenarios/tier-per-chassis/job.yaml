resources:
  - type: chassis
    count: 2
    with:
      - {type: node, count: 3}
      - {type: storage, count: 5, unit: TiB, label: halo}
  - {type: storage, count: 1, unit: TiB, label: campaign}
attributes:
  storage: [{label: campaign, granularity: per-workflow}]
