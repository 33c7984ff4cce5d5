package driftloop;

import io.grpc.Status;

/** The server has no model of that alias, or no run of that id. */
public final class NotFoundException extends DriftloopException {
  private static final long serialVersionUID = 1;

  NotFoundException(Status status, String reason, String requestId) {
    super(status, reason, requestId);
  }
}
