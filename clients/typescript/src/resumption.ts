/** Retries a call after a dropped stream. The server replays, and what was delivered is skipped. */

import { createHash } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import { DriftloopError } from "./errors.js";
import { type CheckResponse, type Event, type File, FileSchema, type Token } from "./messages.js";
import { appendLines, formatSlimLine } from "./recording.js";

export type Streamed = Event | CheckResponse;

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 8000;
const PASSING = ["OVERLOADED", "DRAINING"];
const OF_NO_RUN = ["sweepProgress", "sweepSummary", "verdictSummary"];

/** This remembers what one call has delivered, over all its tries. */
export class Resumption {
  #failures = 0;
  #wasReached = false;
  #lastNumber = 0;
  readonly #delivered = new Map<string, string>();
  // For each step that is being streamed: its text so far, in all tries and in this one.
  readonly #streamed = new Map<string, string>();
  readonly #replayed = new Map<string, string>();
  // An endpoint's replies are in no cache, so the next try brings them along. A sweep or a verdict
  // has several runs, so they are kept by the number of their run.
  readonly #paidFor = new Map<number, string[]>();
  #openRun: number | undefined;
  readonly #failedChains = new Set<string>();

  constructor(
    readonly retries: number,
    readonly deadline: number,
  ) {}

  /** Makes the request of the next try resume, if an endpoint has been paid. */
  requestFor<T extends object>(request: T): T {
    if (this.#lastNumber) return { ...request, after: this.#lastNumber };
    if (!this.#paidFor.size) return request;
    const { resume, earlierRuns } = request as { resume?: File; earlierRuns?: File[] };
    if (!earlierRuns) return { ...request, resume: appendLines(resume, this.#paidFor.get(0)!) };
    const length = Math.max(earlierRuns.length, Math.max(...this.#paidFor.keys()) + 1);
    const files = Array.from({ length }, (_, run) => {
      const lines = this.#paidFor.get(run);
      return lines
        ? appendLines(earlierRuns[run], lines)
        : (earlierRuns[run] ?? create(FileSchema));
    });
    return { ...request, earlierRuns: files };
  }

  /**
   * Says whether to deliver the event, and removes its id. It throws if another event was
   * delivered under the same key.
   */
  isNew(streamed: Streamed): boolean {
    if (streamed.$typeName === "driftloop.v1.Event" && streamed.number) {
      // A detached run is never replayed.
      this.#lastNumber = streamed.number;
      this.#wasReached = true;
      this.#failures = 0;
      return true;
    }
    const { event } = streamed;
    const { key, digest, run } = streamed.id!;
    delete streamed.id;
    if (event.case === "token") return this.#hasNewText(key, event.value);
    const isRetried = this.#failedChains.has(key) && this.#delivered.get(key) !== digest;
    if (this.#delivered.has(key) && !isRetried) {
      requireSame(this.#delivered.get(key) === digest, key);
      return false;
    }
    if (streamed.$typeName === "driftloop.v1.Event" && !OF_NO_RUN.includes(event.case ?? "")) {
      if (event.case === "started" || event.case === "pilotStarted") this.#openRun = run;
      // A new event in a sweep's finished look would be taken for part of the look after it.
      requireSame(run === this.#openRun, key);
      if (event.case === "summary") this.#openRun = undefined;
      this.#remember(run, key, streamed);
    }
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
    this.#replayed.clear();
    return pause;
  }

  #remember(run: number, key: string, whole: Event): void {
    const { event } = whole;
    const isStart = event.case === "started" || event.case === "pilotStarted";
    const models = isStart ? [event.value.model, event.value.describer, event.value.writer] : [];
    if (this.retries && !this.#paidFor.has(run) && models.some((model) => model?.endpointModel))
      this.#paidFor.set(run, []);
    const lines = this.#paidFor.get(run);
    if (!lines) return;
    lines.push(formatSlimLine(whole));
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

export function hashContent(content: unknown): string {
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
