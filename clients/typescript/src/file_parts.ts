/** Turns files into a stream of requests, so that none is held in memory whole. */

import { createReadStream } from "node:fs";
import { basename } from "node:path";

const PIECE_BYTES = 1 << 20;

type Piece = { name?: string; content?: Uint8Array };

/** Yields the request with each file's name in its field, and then the pieces for those fields. */
export async function* inParts<R extends object>(
  request: R,
  paths: Record<string, string>,
): AsyncGenerator<R> {
  const fields = Object.entries(paths);
  const names = fields.map(([field, path]) => [field, { name: basename(path) }]);
  yield { ...request, ...Object.fromEntries(names), $typeName: undefined };
  for (const [field, path] of fields) {
    for await (const piece of readPieces(path)) yield { [field]: piece } as R;
  }
}

/** Yields the stream of CompareSeveral: each file's name with the options, and then its pieces. */
export async function* inTurn<O extends object>(
  paths: readonly string[],
  options: O,
): AsyncGenerator<{ file: Piece }> {
  const areNamesDistinct = new Set(paths.map((path) => basename(path))).size === paths.length;
  for (const path of paths) {
    yield { ...options, file: { name: areNamesDistinct ? basename(path) : path } };
    for await (const file of readPieces(path)) yield { file };
  }
}

async function* readPieces(path: string): AsyncGenerator<Piece> {
  for await (const content of createReadStream(path, { highWaterMark: PIECE_BYTES })) {
    yield { content };
  }
}
