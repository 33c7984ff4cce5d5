/** Holds a run's events, and reads and writes run files. What was not measured is null. */

import { readFile, writeFile } from "node:fs/promises";
import { gunzipSync, gzipSync } from "node:zlib";
import { fromJsonString, toJsonString } from "@bufbuild/protobuf";
import { type Event, EventSchema, type Step, type Summary } from "./messages.js";

const UNRECORDED: (string | undefined)[] = ["token", "runInfo"];

/** A value with its 95% interval, and the number of tasks that it rests on. */
export interface Figure {
  value: number;
  low: number;
  high: number;
  tasks: number;
}

export class Run {
  readonly events: Event[];

  constructor(events: Iterable<Event>) {
    this.events = [...events].filter(({ event }) => !UNRECORDED.includes(event.case));
    if (this.events[0]?.event.case === "pilotStarted") {
      // The pilot's answers come again after `started`.
      const start = this.events.findIndex(({ event }) => event.case === "started");
      this.events.splice(0, Math.max(0, start));
    } else if (this.events[0]?.event.case !== "started")
      throw new Error("these are not the events of a run, which begins with `started`");
  }

  /** Reads a stream to its end, such as that of `client.runStudy`. */
  static async of(stream: AsyncIterable<Event>): Promise<Run> {
    const events = [];
    for await (const event of stream) events.push(event);
    return new Run(events);
  }

  /** Reads a run file, which may be gzipped or cut short. */
  static async load(path: string): Promise<Run> {
    const bytes = await readFile(path);
    const isPacked = bytes[0] === 0x1f && bytes[1] === 0x8b;
    const lines = new TextDecoder().decode(isPacked ? gunzipSync(bytes) : bytes).split("\n");
    const events = lines.flatMap((line, index) => {
      try {
        return line.trim()
          ? [fromJsonString(EventSchema, line, { ignoreUnknownFields: true })]
          : [];
      } catch (cause) {
        if (index && index === lines.length - 1) return []; // the run was cut short here
        throw new Error(`${path}, line ${index + 1}: not an event`, { cause });
      }
    });
    return new Run(events);
  }

  /** Writes a run file that every command reads. A name that ends in `.gz` is gzipped. */
  async save(path: string): Promise<void> {
    const options = { useProtoFieldName: true, alwaysEmitImplicit: true };
    const text = this.events.map((event) => toJsonString(EventSchema, event, options) + "\n");
    await writeFile(path, path.endsWith(".gz") ? gzipSync(text.join("")) : text);
  }

  /** The summary, or null if the run was cut short. */
  get summary(): Summary | null {
    const last = this.events.at(-1)?.event;
    return last?.case === "summary" ? last.value : null;
  }

  get isPartial(): boolean {
    return this.summary?.partial ?? true;
  }

  get steps(): Step[] {
    return this.events.flatMap(({ event }) => (event.case === "step" ? [event.value] : []));
  }

  /** Returns a metric by its name, or null if the run did not measure it. */
  metric(name: string): Figure | null {
    const metrics = this.summary?.metrics ?? {};
    const found = Object.hasOwn(metrics, name) ? metrics[name] : undefined;
    return found
      ? { value: found.value, low: found.low, high: found.high, tasks: found.count }
      : null;
  }
}
