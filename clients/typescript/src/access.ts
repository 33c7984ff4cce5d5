import { readFileSync } from "node:fs";
import * as grpc from "@grpc/grpc-js";

/** Holds a caller's credentials. Calls use TLS if any of the three PEM files is given. */
export interface Access {
  /** The server's bearer token. */
  token?: string | undefined;
  /** The path of the CA that signed the server's certificate. */
  ca?: string | undefined;
  /** The path of your own certificate, for mutual TLS. */
  clientCert?: string | undefined;
  /** The path of its private key. */
  clientKey?: string | undefined;
}

export function fromEnvironment(): Access {
  const { env } = process;
  return {
    token: env.DRIFTLOOP_TOKEN?.trim(),
    ca: env.DRIFTLOOP_CA,
    clientCert: env.DRIFTLOOP_CLIENT_CERT,
    clientKey: env.DRIFTLOOP_CLIENT_KEY,
  };
}

export function openChannel(address: string, access: Access): grpc.Client {
  // Or grpc-js would refuse it, and quote it in its error.
  if (/[^ -~]/.test(access.token ?? "")) throw new TypeError("the token must be printable ASCII");
  const pems = [access.ca, access.clientKey, access.clientCert].map((path) =>
    path ? readFileSync(path) : null,
  );
  // gRPC would send even these through `https_proxy`.
  const isLocal = /^(127\.|localhost:|\[::1?\]|0\.0\.0\.0:|unix:)/.test(address);
  const { createSsl, createInsecure } = grpc.credentials;
  const withToken: grpc.CallInvocationTransformer = (call) => {
    if (access.token) call.metadata.set("authorization", `Bearer ${access.token}`);
    return call;
  };
  return new grpc.Client(address, pems.some(Boolean) ? createSsl(...pems) : createInsecure(), {
    callInvocationTransformer: withToken,
    "grpc.enable_http_proxy": Number(!isLocal),
    "grpc.max_reconnect_backoff_ms": 2000, // or a try would fail on a server that is back
    "grpc.keepalive_time_ms": 30_000, // or a connection that is lost in silence would hang
  });
}
