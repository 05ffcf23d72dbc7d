apiVersion: dataworkflowservices.github.io/v1alpha7
kind: DirectiveBreakdown
metadata: {name: shared-0, namespace: default}
status:
  ready: true
  storage:
    lifetime: job
    reference: {kind: Servers, name: shared-0, namespace: default}
    allocationSets:
      - allocationStrategy: AllocateSingleServer
        label: gfs2
        minimumCapacity: 1099511627776
  compute:
    constraints:
      location:
        - access: [{type: physical, priority: mandatory}]
          reference: {kind: Servers, name: shared-0, fieldPath: "servers.spec.allocationSets[0]"}
