version: 1
resources:
  - type: slot
    label: task
    count: {min: 2, operator: "*", operand: 2}
    with: [{type: node, count: 1}]
tasks:
  - {command: [app], slot: task, count: {per_slot: 1}}
attributes:
  system: {duration: 3600}
