spec:
  allocationSets:
    - label: ost
      allocationSize: 644245094400
      storage:
        - {name: rabbit0, allocationCount: 3}
        - {name: rabbit1, allocationCount: 2}
    - label: mdt
      allocationSize: 12884901888
      storage:
        - {name: rabbit0, allocationCount: 3}
        - {name: rabbit1, allocationCount: 2}
