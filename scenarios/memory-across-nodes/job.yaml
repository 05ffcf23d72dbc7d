resources:
  - type: memory
    count: 70
    unit: TB
    across: {type: node, count: {min: 1}}
