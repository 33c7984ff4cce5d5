/** Makes one gRPC call of any kind, typed by its method's descriptor. */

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

export class Call<I extends DescMessage, O extends DescMessage> {
  readonly #stream: grpc.ClientDuplexStream<Buffer, Buffer>;
  readonly #method: Method<I, O>;

  constructor(channel: grpc.Client, method: Method<I, O>, deadline: number) {
    const path = `/${method.parent.typeName}/${method.name}`;
    const asIs = (bytes: Buffer) => bytes;
    // On the wire every call is a stream both ways, and the others just have one message.
    this.#stream = channel.makeBidiStreamRequest(path, asIs, asIs, { deadline });
    this.#stream.on("error", () => {}); // cancelling emits one, even when nobody reads
    this.#method = method;
  }

  send(request: MessageInitShape<I>): this {
    const { input, methodKind } = this.#method;
    this.#stream.write(Buffer.from(toBinary(input, create(input, request))));
    if (methodKind !== "bidi_streaming") this.#stream.end();
    return this;
  }

  cancel = (): void => this.#stream.cancel();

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
      throw error instanceof Error && "metadata" in error
        ? typed(error as grpc.ServiceError)
        : error;
    } finally {
      signal?.removeEventListener("abort", this.cancel);
      this.cancel();
    }
  }
}
