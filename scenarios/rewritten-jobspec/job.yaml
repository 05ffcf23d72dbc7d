version: 1
resources:
  - type: slot
    label: rabbit
    count: 5
    with:
      - {type: node, count: 1, with: [{type: slot, label: task, count: 2, with: [{type: core, count: 4}]}]}
      - {type: ssd, count: 500, exclusive: true}
tasks:
  - {command: [app], slot: task, count: {per_slot: 1}}
attributes:
  system: {duration: 3600}
