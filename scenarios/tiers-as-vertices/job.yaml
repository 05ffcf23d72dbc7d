resources:
  - type: node
    count: 6
    with:
      - {type: slot, label: task, count: 1, with: [{type: core, count: 3}]}
      - {type: storage, count: 2, unit: terabytes, label: local}
  - {type: storage, count: 6, unit: terabytes, label: Shared-Cache}
attributes:
  storage:
    - label: local
      mode: scratch
      granularity: per-node
      stage-in: {list: /projects/mesh/inputs.txt}
    - label: Shared-Cache
      mode: cache
      data-layout: striped
      flush: on-close
      stage-in: {directory: /projects/mesh}
      stage-out: {directory: /projects/results}
