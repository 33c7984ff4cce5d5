package driftloop;

import io.grpc.Status;

/** The server cannot load, ask or probe a model, or isolate code. Its operator must act. */
public final class NotReadyException extends DriftloopException {
  private static final long serialVersionUID = 1;

  NotReadyException(Status status, String reason, String requestId) {
    super(status, reason, requestId);
  }
}
