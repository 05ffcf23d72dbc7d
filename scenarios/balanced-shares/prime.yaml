resources:
  - type: core
    count: 53
    across: {type: node, count: {min: 1}}
