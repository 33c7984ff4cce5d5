package driftloop;

import io.grpc.Status;

/** The token is missing or wrong. */
public final class UnauthenticatedException extends DriftloopException {
  private static final long serialVersionUID = 1;

  UnauthenticatedException(Status status, String reason, String requestId) {
    super(status, reason, requestId);
  }
}
