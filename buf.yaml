version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENTS]
  ignore_only:
    # Every call that streams a run streams the same message, so that one reader serves all.
    RPC_RESPONSE_STANDARD_NAME: &streaming_events
      - proto/driftloop/v1/cycle.proto
      - proto/driftloop/v1/inversion.proto
      - proto/driftloop/v1/metric.proto
      - proto/driftloop/v1/probe.proto
      - proto/driftloop/v1/sweep.proto
    RPC_REQUEST_RESPONSE_UNIQUE: *streaming_events
    # A call that takes a file in parts, or gives an estimate, takes the request of the plain call.
    RPC_REQUEST_STANDARD_NAME:
      - proto/driftloop/v1/cycle.proto
      - proto/driftloop/v1/inversion.proto
      - proto/driftloop/v1/metric.proto
breaking:
  use: [FILE]
