kind: Machine
version: 1
chassis:
  - count: 2
   cores: 8
