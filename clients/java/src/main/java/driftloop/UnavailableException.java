package driftloop;

import io.grpc.Status;

/** The server or its back end is full or out of reach. Asking again resumes a study. */
public final class UnavailableException extends DriftloopException {
  private static final long serialVersionUID = 1;

  UnavailableException(Status status, String reason, String requestId) {
    super(status, reason, requestId);
  }
}
