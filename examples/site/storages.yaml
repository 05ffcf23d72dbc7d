apiVersion: v1
kind: List
items:
- apiVersion: dataworkflowservices.github.io/v1alpha7
  kind: Storage
  metadata:
    name: burrow201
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
      - {name: burrow1, status: Ready}
      - {name: burrow2, status: Ready}
      - {name: burrow3, status: Ready}
      - {name: burrow4, status: Ready}
- apiVersion: dataworkflowservices.github.io/v1alpha7
  kind: Storage
  metadata:
    name: burrow202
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
      - {name: burrow5, status: Ready}
      - {name: burrow6, status: Ready}
      - {name: burrow7, status: Ready}
      - {name: burrow8, status: Offline}
- apiVersion: dataworkflowservices.github.io/v1alpha7
  kind: Storage
  metadata:
    name: burrow203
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
      - {name: burrow9, status: Ready}
      - {name: burrow10, status: Ready}
      - {name: burrow11, status: Ready}
      - {name: burrow12, status: Ready}
- apiVersion: dataworkflowservices.github.io/v1alpha7
  kind: Storage
  metadata:
    name: burrow204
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
      - {name: burrow13, status: Ready}
      - {name: burrow14, status: Ready}
      - {name: burrow15, status: Ready}
      - {name: burrow16, status: Ready}
