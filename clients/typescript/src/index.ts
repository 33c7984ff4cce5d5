export { Client } from "./client.js";
export type { Answer, CallOptions, ClientOptions, DriveOptions } from "./client.js";
export { DriftloopError } from "./errors.js";
export * as messages from "./messages.js";
