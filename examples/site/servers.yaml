apiVersion: v1
kind: List
items:
- apiVersion: dataworkflowservices.github.io/v1alpha7
  kind: Servers
  metadata:
    name: fluxjob-4021-0
    namespace: default
  spec:
    allocationSets:
    - label: xfs
      allocationSize: 2199023255552
      storage:
      - {name: burrow201, allocationCount: 3}
- apiVersion: dataworkflowservices.github.io/v1alpha7
  kind: Servers
  metadata:
    name: datasets
    namespace: default
  spec:
    allocationSets:
    - label: ost
      allocationSize: 4398046511104
      storage:
      - {name: burrow203, allocationCount: 1}
      - {name: burrow204, allocationCount: 1}
    - label: mgtmdt
      allocationSize: 68719476736
      storage:
      - {name: burrow204, allocationCount: 1}
- apiVersion: dataworkflowservices.github.io/v1alpha7
  kind: Servers
  metadata:
    name: cache
    namespace: default
  spec:
    allocationSets:
    - label: xfs
      allocationSize: 1099511627776
      storage:
      - {name: burrow203, allocationCount: 2}
- apiVersion: dataworkflowservices.github.io/v1alpha7
  kind: PersistentStorageInstance
  metadata: {name: datasets, namespace: default}
  spec: {name: datasets, fsType: lustre}
  status:
    state: Active
    servers: {kind: Servers, name: datasets, namespace: default}
- apiVersion: dataworkflowservices.github.io/v1alpha7
  kind: PersistentStorageInstance
  metadata: {name: cache, namespace: default}
  spec: {name: cache, fsType: xfs}
  status:
    state: Active
    servers: {kind: Servers, name: cache, namespace: default}
