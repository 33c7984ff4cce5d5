/** Packs what a run has recorded so far, for the `resume` field of its request. */

import { gunzipSync, gzipSync } from "node:zlib";
import { clone, create, toJsonString } from "@bufbuild/protobuf";
import * as m from "./messages.js";

const REASONING_KEPT = 20; // characters, which show that there was some

/** Returns the value for `resume`, given the events received so far. */
export function resumeFile(events: Iterable<m.Event>): m.File {
  return appendLines(undefined, Array.from(events, formatSlimLine));
}

/** Writes an event as a line of a run file, without what resuming does not need. */
export function formatSlimLine(event: m.Event): string {
  const copy = clone(m.EventSchema, event);
  const { event: body } = copy;
  if (body.case === "step") delete body.value.execution;
  const step = body.case === "step" ? [body.value.generation] : [];
  const answer = body.case === "prediction" ? [body.value.generation, body.value.firstTry] : [];
  const attempt = body.case === "attempt" ? [body.value.generation, body.value.critique] : [];
  for (const made of [...step, ...answer, ...attempt])
    if (made) made.reasoning = [...made.reasoning.slice(0, 99)].slice(0, REASONING_KEPT).join("");
  return toJsonString(m.EventSchema, copy, { useProtoFieldName: true });
}

/** Appends lines to a recording, which may be plain, or absent, or torn at its end. */
export function appendLines(first: m.File | undefined, lines: string[]): m.File {
  const content = Buffer.from(first?.content ?? []);
  const isPacked = content[0] === 0x1f && content[1] === 0x8b;
  const earlier = (isPacked ? gunzipSync(content) : content).toString().trimEnd().split("\n");
  try {
    JSON.parse(earlier.at(-1)!);
  } catch {
    earlier.pop();
  }
  return create(m.FileSchema, {
    name: first?.name || "the earlier run",
    content: gzipSync(
      Buffer.concat([...earlier, ...lines].map((line) => Buffer.from(`${line}\n`))),
    ),
  });
}
