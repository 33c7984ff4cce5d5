package driftloop;

import io.grpc.Status;

/** The call's time ran out. */
public final class DeadlineExceededException extends DriftloopException {
  private static final long serialVersionUID = 1;

  DeadlineExceededException(Status status, String reason, String requestId) {
    super(status, reason, requestId);
  }
}
