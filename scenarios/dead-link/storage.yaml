apiVersion: v1
kind: List
items:
- apiVersion: dataworkflowservices.github.io/v1alpha7
  kind: Storage
  metadata:
    name: rabbit0
    namespace: default
    labels:
      dataworkflowservices.github.io/storage: Rabbit
  spec: {mode: Live, state: Enabled}
  status:
    status: Ready
    capacity: 17592186044416
    access:
      protocol: PCIe
      computes:
      - {name: node0, status: Ready}
      - {name: node1, status: Ready}
      - {name: node2, status: Ready}
      - {name: node3, status: Ready}
      - {name: node4, status: Ready}
      - {name: node5, status: Ready}
      - {name: node6, status: Offline}
      - {name: node7, status: Ready}
      - {name: node8, status: Ready}
      - {name: node9, status: Ready}
      - {name: node10, status: Ready}
      - {name: node11, status: Ready}
      - {name: node12, status: Ready}
      - {name: node13, status: Ready}
      - {name: node14, status: Ready}
      - {name: node15, status: Ready}
