package driftloop;

import io.grpc.Status;

/** A stream dropped, and its replay differs from what was delivered. Start the run again. */
public final class DivergedException extends DriftloopException {
  private static final long serialVersionUID = 1;

  DivergedException(Status status, String reason, String requestId) {
    super(status, reason, requestId);
  }
}
