/** Makes one gRPC call of any kind, typed by its method's descriptor. */

import { Readable, type Writable } from "node:stream";
import {
  type DescMessage,
  type DescMethod,
  type MessageInitShape,
  type MessageShape,
  create,
  fromBinary,
  toBinary,
} from "@bufbuild/protobuf";
import type * as grpc from "@grpc/grpc-js";
import { typed } from "./errors.js";

export type Method<I extends DescMessage, O extends DescMessage> = DescMethod & {
  input: I;
  output: O;
};

/** A stream of requests, or for most calls just one. */
export type Requests<I extends DescMessage> =
  Iterable<MessageInitShape<I>> | AsyncIterable<MessageInitShape<I>>;

export class Call<I extends DescMessage, O extends DescMessage> {
  readonly #stream: grpc.ClientDuplexStream<Buffer, Buffer>;
  readonly #method: Method<I, O>;
  #unsent?: Readable;

  constructor(channel: grpc.Client, method: Method<I, O>, deadline: number) {
    const path = `/${method.parent.typeName}/${method.name}`;
    const asIs = (bytes: Buffer) => bytes;
    // On the wire every call is a stream both ways, and the others just have one message.
    this.#stream = channel.makeBidiStreamRequest(path, asIs, asIs, { deadline });
    this.#stream.on("error", () => {}); // cancelling emits one, even when nobody reads
    this.#method = method;
  }

  /** Leaves the stream open for more. */
  send(request: MessageInitShape<I>): this {
    this.#stream.write(this.#encode(request));
    return this;
  }

  /** Sends them as fast as the server takes them. An error in making them is the call's. */
  sendAll(requests: Requests<I>): this {
    this.#unsent = Readable.from(this.#encodeAll(requests), { highWaterMark: 1 });
    this.#unsent.on("error", this.cancel).pipe(this.#stream as Writable);
    return this;
  }

  cancel = (): void => {
    this.#unsent?.destroy();
    this.#stream.cancel();
  };

  /** Leaving the loop cancels the call, and so does `signal`, whose reason is then thrown. */
  async *responses(signal?: AbortSignal): AsyncGenerator<MessageShape<O>, void> {
    signal?.addEventListener("abort", this.cancel);
    try {
      signal?.throwIfAborted();
      for await (const bytes of this.#stream) {
        signal?.throwIfAborted();
        yield fromBinary(this.#method.output, bytes);
      }
      signal?.throwIfAborted();
    } catch (error) {
      signal?.throwIfAborted();
      if (this.#unsent?.errored) throw this.#unsent.errored;
      throw error instanceof Error && "metadata" in error
        ? typed(error as grpc.ServiceError)
        : error;
    } finally {
      signal?.removeEventListener("abort", this.cancel);
      this.cancel();
    }
  }

  #encode(request: MessageInitShape<I>): Buffer {
    return Buffer.from(toBinary(this.#method.input, create(this.#method.input, request)));
  }

  async *#encodeAll(requests: Requests<I>): AsyncGenerator<Buffer> {
    for await (const request of requests) yield this.#encode(request);
  }
}
