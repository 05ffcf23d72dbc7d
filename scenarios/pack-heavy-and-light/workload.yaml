jobs:
  - {name: light, nodes: 8, copies: 2, dw: "#DW jobdw type=xfs capacity=100GiB name=tmp"}
  - {name: heavy, nodes: 8, copies: 2, dw: "#DW jobdw type=xfs capacity=2TiB name=ckpt"}
  - {name: cheap, nodes: 4, weight: 1.5}
