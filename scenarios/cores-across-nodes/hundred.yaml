resources:
  - type: core
    count: 100
    across: {type: node, count: {min: 1}}
