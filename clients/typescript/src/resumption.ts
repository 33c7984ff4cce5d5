/** Asking again after a dropped stream. The server replays, and what was delivered is skipped. */

import { createHash } from "node:crypto";
import { DriftloopError } from "./errors.js";
import type { ChainFinished, CheckResponse, Event, Step, Token } from "./messages.js";

export type Streamed = Event | CheckResponse;

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 8000;
const PASSING = ["OVERLOADED", "DRAINING"];

/** Of one call, over all its tries. */
export class Resumption {
  #failures = 0;
  #wasReached = false;
  readonly #delivered = new Map<string, string>();
  readonly #counts = new Map<string | undefined, number>();
  // For each step that is being streamed: its text so far, in all tries and in this one.
  readonly #streamed = new Map<string, string>();
  readonly #replayed = new Map<string, string>();

  constructor(
    readonly retries: number,
    readonly deadline: number,
  ) {}

  /** Throws if it is not what was delivered in its place. */
  isNew({ event }: Streamed): boolean {
    if (event.case === "token") return this.#hasNewText(event.value);
    const count = (this.#counts.get(event.case) ?? 0) + 1;
    this.#counts.set(event.case, count);
    const { place = [count], content = [] } = identity(event);
    const key = JSON.stringify([event.case, ...place]);
    const digest = digestOf(content);
    if (this.#delivered.has(key)) {
      requireSame(this.#delivered.get(key) === digest, key);
      return false;
    }
    this.#delivered.set(key, digest);
    this.#failures = 0;
    this.#streamed.delete(key);
    this.#replayed.delete(key);
    return true;
  }

  /** Milliseconds to wait before the next try. Throws if there is to be none. */
  pauseAfter(error: unknown): number {
    if (!(error instanceof DriftloopError)) throw error;
    const isPassing = PASSING.includes(error.reason);
    this.#wasReached ||= isPassing || this.#delivered.size > 0;
    const isDrop = error.code === "UNAVAILABLE" && !error.reason && this.#wasReached;
    if (!(isPassing || isDrop) || this.#failures >= this.retries) throw error;
    const least = Math.min(FIRST_PAUSE_MS * 2 ** this.#failures, LONGEST_PAUSE_MS);
    const pause = least * (1 + 0.4 * Math.random());
    if (Date.now() + pause >= this.deadline) {
      throw new DriftloopError(
        `no time is left to ask again: ${error.message}`,
        "DEADLINE_EXCEEDED",
      );
    }
    this.#failures += 1;
    this.#counts.clear();
    this.#replayed.clear();
    return pause;
  }

  /** Leaves only that in the token. */
  #hasNewText(token: Token): boolean {
    const key = JSON.stringify(["step", ...chainOf(token), token.index]);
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

/** Its place in the run, if its order does not say, and what a replay must repeat. */
function identity({ case: kind, value }: Streamed["event"]): {
  place?: unknown[];
  content?: unknown[];
} {
  switch (kind) {
    case "started": {
      if (value.$typeName !== "driftloop.v1.Started") return {};
      const models = [value.model, value.describer].map((m) => [
        m?.alias,
        m?.weightsSha256,
        m?.adapterSha256,
        m?.build,
        m?.endpointModel,
      ]);
      return {
        content: [
          value.version,
          models,
          value.encoder?.weightsSha256,
          value.sandbox?.cpuSeconds,
          value.sandbox?.memoryMib,
        ],
      };
    }
    case "task":
      return { place: [value.task?.id], content: [Boolean(value.setAsideReason)] };
    case "step":
      return { place: [...chainOf(value), value.index], content: [value.content, value.status] };
    case "chainFinished":
      return { place: chainOf(value), content: [value.passed, value.codeSimilarity] };
    case "attempt":
      return {
        place: [value.itemId, value.task, value.sample, value.round],
        content: [value.generation?.reply],
      };
    case "probed":
      return { content: [value.outputsGivenText, value.outputsGivenCode, value.codesGivenText] };
    case "result":
      return { content: [value.passed] };
    default:
      return {};
  }
}

function chainOf(part: Step | Token | ChainFinished): unknown[] {
  return [part.taskId, part.start, part.repeat, part.route];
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
