# The least that an API server must audit for authors to be named. The first rule that
# matches decides. A server has one policy for its log and its webhook, so if you keep
# an audit log, put your own rules in place of those at level None.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - level: None
    verbs: [get, list, watch]
  # Cluster-scoped objects, and the busiest of the types that nobody authors.
  - level: None
    namespaces: [""]
  - level: None
    resources:
      - {group: "", resources: [events, endpoints, pods/status, pods/binding, serviceaccounts/token]}
      - {group: events.k8s.io}
      - {group: coordination.k8s.io}
      - {group: authentication.k8s.io}
      - {group: authorization.k8s.io}
  # Any higher level would put the values of Secrets into the events. Add your other
  # sensitive types here.
  - level: Metadata
    resources:
      - {group: "", resources: [secrets]}
  # Only the response says which version of the object a request wrote.
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
