jobs:
  - name: checkpoint
    nodes: 128
    dw: ["#DW jobdw type=xfs capacity=2TiB name=ckpt"]
    copies: 3
  - name: ensemble
    nodes: 96
    dw: ["#DW jobdw type=xfs capacity=100GiB name=tmp"]
    copies: 4
  - name: analysis
    nodes: 32
    dw: ["#DW jobdw type=lustre capacity=20TiB name=results"]
    weight: 100
