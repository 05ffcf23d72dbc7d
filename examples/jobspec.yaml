version: 1
resources:
  - type: node
    count: 6
    exclusive: true
    with:
      - {type: slot, label: task, count: 1, with: [{type: core, count: 1}]}
tasks:
  - {command: [app], slot: task, count: {per_slot: 1}}
attributes:
  system: {duration: 3600, queue: batch}
