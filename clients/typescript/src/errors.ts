import { type ServiceError, status } from "@grpc/grpc-js";

/** A call failed. Wrong code and timeouts are results, and never throw. */
export class DriftloopError extends Error {
  override name = "DriftloopError";

  constructor(
    message: string,
    /** The gRPC status. "ABORTED" means that a dropped stream was replayed differently. */
    readonly code: keyof typeof status,
    /** The server's name for the cause, such as "PROMPT_TOO_LONG", or "" without one. */
    readonly reason = "",
    /** The id in the server's log, or "" if the call never reached it. */
    readonly requestId = "",
  ) {
    super(message);
  }
}

export function typed(error: ServiceError): DriftloopError {
  const trailer = (name: string) => String(error.metadata.get(name)[0] ?? "");
  const code = status[error.code] as keyof typeof status;
  return new DriftloopError(
    error.details,
    code,
    trailer("driftloop-reason"),
    trailer("x-request-id"),
  );
}
