# An approximation of LLNL's El Capitan: every chassis alike, and nothing down or allocated.
kind: Machine
version: 1
name: elcapitan
chassis:
  - count: 696
    nodes: 16
    cores: 96
    gpus: 4
    sockets: 4
    memory: 512GiB
    capacity: 17529847545856
    hosts: elcap[1001-12136]
    rabbits: elcap[201-896]
