apiVersion: dataworkflowservices.github.io/v1alpha7
kind: DirectiveBreakdown
metadata: {name: fluxjob-4022-0, namespace: default}
spec: {directive: "#DW jobdw type=lustre capacity=6TiB name=scratch"}
status:
  ready: true
  storage:
    lifetime: job
    reference: {kind: Servers, name: fluxjob-4022-0, namespace: default}
    allocationSets:
      - allocationStrategy: AllocateAcrossServers
        label: ost
        minimumCapacity: 6597069766656
        constraints: {scale: 10}
      - allocationStrategy: AllocateAcrossServers
        label: mgtmdt
        minimumCapacity: 8589934592
        constraints: {count: 1, colocation: [{type: exclusive, key: lustre-mgt}]}
  compute:
    constraints:
      location:
        - access: [{type: physical, priority: bestEffort}]
          reference: {kind: Servers, name: fluxjob-4022-0, fieldPath: "servers.spec.allocationSets[0]"}
