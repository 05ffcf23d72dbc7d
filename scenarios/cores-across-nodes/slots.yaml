resources:
  - type: core
    count: 120
    across:
      type: slot
      count: {min: 1}
      with:
        - {type: node, count: 1}
