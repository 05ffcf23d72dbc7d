# An approximation of LLNL's Tuolumne: every chassis alike, and nothing down or allocated.
kind: Machine
version: 1
name: tuolumne
chassis:
  - count: 72
    nodes: 16
    cores: 96
    gpus: 4
    sockets: 4
    memory: 512GiB
    capacity: 17529847545856
    hosts: tuolumne[1001-2152]
    rabbits: tuolumne[201-272]
