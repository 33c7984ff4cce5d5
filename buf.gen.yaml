# `buf generate` writes the Go client's messages and stubs. It needs both plugins on the PATH.
version: v2
clean: true
inputs:
  - directory: proto
plugins:
  - local: protoc-gen-go
    out: clients/go/v1
    opt: module=driftloop/v1
  - local: protoc-gen-go-grpc
    out: clients/go/v1
    opt: module=driftloop/v1
