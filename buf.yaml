version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENTS]
  ignore_only:
    # Every call that streams a run streams the same message, so that one reader serves all.
    RPC_RESPONSE_STANDARD_NAME: &experiments
      - proto/driftloop/v1/cycle.proto
      - proto/driftloop/v1/inversion.proto
      - proto/driftloop/v1/metric.proto
      - proto/driftloop/v1/probe.proto
      - proto/driftloop/v1/runs.proto
      - proto/driftloop/v1/sweep.proto
      - proto/driftloop/v1/verdict.proto
    RPC_REQUEST_RESPONSE_UNIQUE: *experiments
    # A call that takes a file in parts, or gives an estimate, takes the request of the plain call.
    RPC_REQUEST_STANDARD_NAME: *experiments
breaking:
  use: [FILE]
