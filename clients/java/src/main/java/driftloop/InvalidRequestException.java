package driftloop;

import io.grpc.Status;

/** The request is malformed or past a limit. Asking again will not help. */
public final class InvalidRequestException extends DriftloopException {
  private static final long serialVersionUID = 1;

  InvalidRequestException(Status status, String reason, String requestId) {
    super(status, reason, requestId);
  }
}
