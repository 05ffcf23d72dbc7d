resources:
  - type: node
    count: 6
    with:
      - {type: slot, label: task, count: 1, with: [{type: core, count: 3}]}
attributes:
  storage:
    capacity: 2 TB
    mode: scratch
    granularity: per-node
    stage-in: {directory: /projects/mesh}
