package driftloop;

import io.grpc.Metadata;
import io.grpc.Status;
import java.util.Objects;

/**
 * A call failed. This class itself stands for a fault of the server, or a call that was cancelled.
 * Wrong code and timeouts of tests are results, and never throw.
 */
public class DriftloopException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Status.Code code;
  private final String reason;
  private final String requestId;

  DriftloopException(Status status, String reason, String requestId) {
    super(
        Objects.requireNonNullElse(status.getDescription(), status.getCode().name()),
        status.getCause());
    this.code = status.getCode();
    this.reason = reason;
    this.requestId = requestId;
  }

  /** Returns the typed exception for what a generated stub threw, or gave to its observer. */
  public static DriftloopException from(Throwable thrown) {
    if (thrown instanceof DriftloopException typed) {
      return typed;
    }
    Metadata trailers = Status.trailersFromThrowable(thrown);
    return of(
        Status.fromThrowable(thrown),
        trailer(trailers, "driftloop-reason"),
        trailer(trailers, "x-request-id"));
  }

  /** Returns the gRPC status. */
  public Status.Code code() {
    return code;
  }

  /** Returns the server's name for the cause, such as PROMPT_TOO_LONG, or "" without one. */
  public String reason() {
    return reason;
  }

  /** Returns the id in the server's log, or "" if the call never reached it. */
  public String requestId() {
    return requestId;
  }

  /** Returns the exception for a failure that the client found by itself. */
  static DriftloopException of(Status status) {
    return of(status, "", "");
  }

  private static DriftloopException of(Status status, String reason, String requestId) {
    if (reason.equals("OVERLOADED")) {
      return new UnavailableException(status, reason, requestId);
    }
    return switch (status.getCode()) {
      // The second is gRPC's own, for a large message.
      case INVALID_ARGUMENT, RESOURCE_EXHAUSTED ->
          new InvalidRequestException(status, reason, requestId);
      case NOT_FOUND -> new NotFoundException(status, reason, requestId);
      case FAILED_PRECONDITION -> new NotReadyException(status, reason, requestId);
      case UNAVAILABLE -> new UnavailableException(status, reason, requestId);
      case UNAUTHENTICATED -> new UnauthenticatedException(status, reason, requestId);
      case ABORTED -> new DivergedException(status, reason, requestId);
      case DEADLINE_EXCEEDED -> new DeadlineExceededException(status, reason, requestId);
      default -> new DriftloopException(status, reason, requestId);
    };
  }

  private static String trailer(Metadata trailers, String name) {
    var key = Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
    return trailers == null ? "" : Objects.requireNonNullElse(trailers.get(key), "");
  }
}
