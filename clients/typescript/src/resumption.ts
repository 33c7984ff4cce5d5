/** Retries a call after a dropped stream. The server replays, and what was delivered is skipped. */

import { createHash } from "node:crypto";
import { DriftloopError } from "./errors.js";
import type { CheckResponse, Event, File, Token } from "./messages.js";
import { joined, lineOf } from "./recording.js";

export type Streamed = Event | CheckResponse;

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 8000;
const PASSING = ["OVERLOADED", "DRAINING"];

/** This remembers what one call has delivered, over all its tries. */
export class Resumption {
  #failures = 0;
  #wasReached = false;
  #canResume = true;
  readonly #delivered = new Map<string, string>();
  // For each step that is being streamed: its text so far, in all tries and in this one.
  readonly #streamed = new Map<string, string>();
  readonly #replayed = new Map<string, string>();
  // An endpoint's replies are in no cache, so the next try brings them along.
  readonly #paidFor: string[] = [];
  readonly #failedChains = new Set<string>();

  constructor(
    readonly retries: number,
    readonly deadline: number,
  ) {}

  /** Makes the request of the next try resume, if an endpoint has been paid. */
  requestFor<T extends object>(request: T): T {
    if (!this.#paidFor.length) return request;
    return { ...request, resume: joined((request as { resume?: File }).resume, this.#paidFor) };
  }

  /**
   * Says whether to deliver the event, and removes its id. It throws if another event was
   * delivered under the same key.
   */
  isNew(streamed: Streamed): boolean {
    const { id, event } = streamed;
    delete streamed.id;
    // An older server gives no id, so its replay could not be skipped.
    this.#canResume &&= id !== undefined;
    if (!id) return true;
    const { key, digest } = id;
    if (event.case === "token") return this.#hasNewText(key, event.value);
    const isRetried = this.#failedChains.has(key) && this.#delivered.get(key) !== digest;
    if (this.#delivered.has(key) && !isRetried) {
      requireSame(this.#delivered.get(key) === digest, key);
      return false;
    }
    if (streamed.$typeName === "driftloop.v1.Event") this.#remember(key, streamed);
    this.#delivered.set(key, digest);
    this.#failures = 0;
    this.#streamed.delete(key);
    this.#replayed.delete(key);
    return true;
  }

  /** Returns the milliseconds to wait before the next try. Throws if there is to be none. */
  pauseAfter(error: unknown): number {
    if (!(error instanceof DriftloopError)) throw error;
    const isPassing = PASSING.includes(error.reason);
    this.#wasReached ||= isPassing || this.#delivered.size > 0;
    const isDrop = error.code === "UNAVAILABLE" && !error.reason && this.#wasReached;
    if (!(isPassing || isDrop) || !this.#canResume || this.#failures >= this.retries) throw error;
    const least = Math.min(FIRST_PAUSE_MS * 2 ** this.#failures, LONGEST_PAUSE_MS);
    const pause = least * (1 + 0.4 * Math.random());
    if (Date.now() + pause >= this.deadline) {
      throw new DriftloopError(
        `no time is left to ask again: ${error.message}`,
        "DEADLINE_EXCEEDED",
      );
    }
    this.#failures += 1;
    this.#replayed.clear();
    return pause;
  }

  #remember(key: string, whole: Event): void {
    const { event } = whole;
    const models = event.case === "started" ? [event.value.model, event.value.describer] : [];
    if (!this.retries || !(this.#paidFor.length || models.some((model) => model?.endpointModel)))
      return;
    this.#paidFor.push(lineOf(whole));
    // A resumed run tries these again.
    if (event.case === "chainError" || (event.case === "prediction" && event.value.error))
      this.#failedChains.add(key);
  }

  /** Says whether the token has text that was not yet delivered, and cuts it to that text. */
  #hasNewText(key: string, token: Token): boolean {
    if (this.#delivered.has(key)) return false;
    const streamed = this.#streamed.get(key) ?? "";
    const replayed = (this.#replayed.get(key) ?? "") + token.text;
    requireSame(replayed.startsWith(streamed) || streamed.startsWith(replayed), key);
    token.text = replayed.slice(streamed.length);
    this.#replayed.set(key, replayed);
    this.#streamed.set(key, streamed + token.text);
    return token.text !== "";
  }
}

export function digestOf(content: unknown): string {
  return createHash("sha256").update(JSON.stringify(content)).digest("base64");
}

function requireSame(isSame: boolean, key: string): void {
  if (!isSame) {
    throw new DriftloopError(
      `the stream dropped, and asked again the server gave something else for ${key}. ` +
        "The two runs cannot be joined, so start again",
      "ABORTED",
    );
  }
}
