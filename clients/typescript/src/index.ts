export type { Access } from "./access.js";
export { Client } from "./client.js";
export type { Answerer, CallOptions, ClientOptions, DriveOptions } from "./client.js";
export { DriftloopError } from "./errors.js";
export * as messages from "./messages.js";
export { resumeFile } from "./recording.js";
export { type Figure, Run } from "./run.js";
