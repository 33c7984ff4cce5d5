import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type DescMessage,
  type MessageInitShape as Init,
  type MessageShape,
  create,
} from "@bufbuild/protobuf";
import type * as grpc from "@grpc/grpc-js";
import { type Access, openChannel, fromEnvironment } from "./access.js";
import { Call, type Method, type Requests } from "./call.js";
import { inParts, inTurn } from "./file_parts.js";
import * as m from "./messages.js";
import { Resumption, type Streamed, hashContent } from "./resumption.js";

export interface ClientOptions {
  /** Default: DRIFTLOOP_TOKEN, DRIFTLOOP_CA, DRIFTLOOP_CLIENT_CERT and DRIFTLOOP_CLIENT_KEY. */
  access?: Access;
  /** How often in a row a dropped run, or a call to a full server, is asked again. Default: 10. */
  retries?: number;
}

export interface CallOptions {
  /** Cancels the work on the server, and the call throws its reason. */
  signal?: AbortSignal;
  /** Limits the whole call, with all its tries. */
  timeoutMs?: number;
}

export interface DriveOptions extends CallOptions {
  model?: Init<typeof m.OwnModelSchema>;
}

/** Asks your own model. `signal` says that the run has ended, and no longer needs the reply. */
export type Answerer = (
  question: m.Question,
  signal: AbortSignal,
) => Promise<Init<typeof m.CompletionSchema>>;

type OneFunction = string | Init<typeof m.MeasureRequestSchema>;
type Events = AsyncGenerator<m.Event, void>;
type DriveRequest = typeof m.DriveStudyRequestSchema | typeof m.DriveInversionRequestSchema;

/**
 * Connects to a server at `HOST:PORT` or `unix:PATH`. A failed call throws a DriftloopError.
 *
 * A stream starts when it is first read, and leaving its loop cancels the work on the server. A run
 * whose stream drops is asked for again, and no event is delivered twice.
 */
export class Client {
  readonly #channel: grpc.Client;
  readonly #retries: number;

  constructor(
    address = "127.0.0.1:50051",
    { access = fromEnvironment(), retries = 10 }: ClientOptions = {},
  ) {
    this.#retries = retries;
    this.#channel = openChannel(address, access);
  }

  /** Streams the events of one chain. */
  readonly runCycle = this.#stream(m.CycleService.method.runCycle);
  /** Streams the events of a study. The last is its summary. */
  readonly runStudy = this.#stream(m.CycleService.method.runStudy);
  /** Streams one study for each model. The last event has the recommendation. */
  readonly runSweep = this.#stream(m.SweepService.method.runSweep);
  /** Streams the runs of the whole experiment. The last event has its three findings. */
  readonly runVerdict = this.#stream(m.VerdictService.method.runVerdict);
  /** Streams the events of a RoundTripCodeEval run. */
  readonly runInversion = this.#stream(m.InversionService.method.runInversion);
  /** Returns the requests and tokens that a study would use, without asking a model. */
  readonly estimateStudy = this.#unary(m.CycleService.method.estimateStudy);
  /** Returns the requests and tokens that a RoundTripCodeEval run would use. */
  readonly estimateInversion = this.#unary(m.InversionService.method.estimateInversion);
  /** Returns the requests and tokens that a sweep would use. */
  readonly estimateSweep = this.#unary(m.SweepService.method.estimateSweep);
  /** Returns the requests and tokens that a verdict would use if it took every look. */
  readonly estimateVerdict = this.#unary(m.VerdictService.method.estimateVerdict);
  /** Returns the passages and tokens that a probe run would read. */
  readonly estimateProbe = this.#unary(m.ProbeService.method.estimateProbe);
  /** Streams the events of a probe run. */
  readonly runProbe = this.#stream(m.ProbeService.method.runProbe);
  /** Scores recorded chains again, and streams the events of a study. */
  readonly scoreChains = this.#stream(m.MetricService.method.scoreChains);
  /** Streams a verdict for each reference or sample, in input order, then the totals. */
  readonly check = this.#stream(m.SandboxService.method.check);
  /** Runs one program in the sandbox. */
  readonly execute = this.#unary(m.SandboxService.method.execute);
  /** Compares two texts with the sentence encoder. */
  readonly compareText = this.#unary(m.MetricService.method.compareText);
  /** Compares two programs by running both. */
  readonly compareCode = this.#unary(m.MetricService.method.compareCode);
  /** Says whether the second run drifts more than the first. */
  readonly compareRuns = this.#unary(m.MetricService.method.compareRuns);
  /** Judges replies to RoundTripCodeEval's questions. */
  readonly scoreAnswers = this.#unary(m.InversionService.method.scoreAnswers);

  /** Says whether a function's meaning survives the model's description, or else `text`. */
  measure(code: OneFunction, options?: CallOptions): Promise<m.MeasureResponse> {
    return this.#unary(m.CycleService.method.measure)(asRequest(code), options);
  }

  /**
   * Yields a response for each function, in order. One that cannot be measured has an `error`. A
   * stream that drops is not asked for again.
   */
  measureMany(
    functions: Iterable<OneFunction> | AsyncIterable<OneFunction>,
    options?: CallOptions,
  ): AsyncGenerator<m.MeasureResponse, void> {
    async function* requests() {
      for await (const code of functions) yield asRequest(code);
    }
    return this.#once(m.CycleService.method.measureMany, requests(), options);
  }

  /**
   * Starts a run that outlives this connection. Without a `key` it makes one up, so that asking
   * again cannot start the run twice.
   */
  startRun(
    request: Init<typeof m.StartRunRequestSchema>,
    options?: CallOptions,
  ): Promise<m.RunInfo> {
    const keyed = { run: request.run, key: request.key || randomUUID() };
    return this.#unary(m.RunService.method.startRun)(keyed, options);
  }

  /** Returns the server's detached runs, the newest first. */
  listRuns(options?: CallOptions): Promise<m.ListRunsResponse> {
    return this.#unary(m.RunService.method.listRuns)({}, options);
  }

  /** Returns where a detached run stands, and its result if it has one. */
  getRun(runId: string, options?: CallOptions): Promise<m.GetRunResponse> {
    return this.#unary(m.RunService.method.getRun)({ runId }, options);
  }

  /** Streams a detached run's events whose `number` is above `after`, until the run ends. */
  watchRun(runId: string, options: CallOptions & { after?: number } = {}): Events {
    return this.#stream(m.RunService.method.watchRun)({ runId, after: options.after }, options);
  }

  /** Streams a detached run's files in pieces. One with a `name` begins the next file. */
  fetchRun(runId: string, options?: CallOptions): AsyncGenerator<m.File, void> {
    return this.#once(m.RunService.method.fetchRun, [{ runId }], options);
  }

  /** Ends a detached run, and keeps what it has. */
  cancelRun(runId: string, options?: CallOptions): Promise<m.RunInfo> {
    return this.#unary(m.RunService.method.cancelRun)({ runId }, options);
  }

  /** Goes on with a detached run that has ended, and tries again what ended in an error. */
  resumeRun(runId: string, options?: CallOptions): Promise<m.RunInfo> {
    return this.#unary(m.RunService.method.resumeRun)({ runId }, options);
  }

  /** Removes a detached run that has ended, with its files. */
  deleteRun(runId: string, options?: CallOptions): Promise<m.RunInfo> {
    return this.#unary(m.RunService.method.deleteRun)({ runId }, options);
  }

  /** Does what `scoreChains` does, for a file of any size. `request` has the options. */
  scoreChainFile(
    path: string,
    request: Init<typeof m.ScoreChainsRequestSchema> = {},
    options: CallOptions = {},
  ): Events {
    const method = m.MetricService.method.scoreChainsInParts;
    return this.#resumed(options, ({ deadline }) =>
      new Call(this.#channel, method, deadline)
        .sendAll(inParts(request, { file: path }))
        .responses(options.signal),
    );
  }

  /** Does what `compareRuns` does, for files of any size. `request` has the options. */
  compareRunFiles(
    first: string,
    second: string,
    request: Init<typeof m.CompareRunsRequestSchema> = {},
    options?: CallOptions,
  ): Promise<m.CompareRunsResponse> {
    const parts = () => inParts(request, { first, second });
    return this.#answer(m.MetricService.method.compareRunsInParts, parts, options);
  }

  /** Does what `scoreAnswers` does, for a file of any size. `request` has the options. */
  scoreAnswerFile(
    path: string,
    request: Init<typeof m.ScoreAnswersRequestSchema> = {},
    options?: CallOptions,
  ): Promise<m.ScoreAnswersResponse> {
    const parts = () => inParts(request, { file: path });
    return this.#answer(m.InversionService.method.scoreAnswersInParts, parts, options);
  }

  /** Says which of the run files can stand in for the first, as a sweep does. */
  compareSeveral(
    paths: readonly string[],
    request: { metric?: string; margin?: number; vary?: string } = {},
    options?: CallOptions,
  ): Promise<m.SweepSummary> {
    const parts = () => inTurn(paths, request);
    return this.#answer(m.SweepService.method.compareSeveral, parts, options);
  }

  /** Returns the server's models, limits and isolation. */
  getInfo(options?: CallOptions): Promise<m.GetInfoResponse> {
    return this.#unary(m.InfoService.method.getInfo)({}, options);
  }

  /** Returns the tasks of a file, a suite or the generator. */
  async listTasks(
    request: Init<typeof m.ListTasksRequestSchema>,
    options?: CallOptions,
  ): Promise<m.Task[]> {
    return (await this.#all(m.CycleService.method.listTasks, () => [request], options)).flatMap(
      (response) => response.task ?? [],
    );
  }

  /** Returns the items that a RoundTripCodeEval run would ask about. */
  listItems(
    request: Init<typeof m.ListItemsRequestSchema>,
    options?: CallOptions,
  ): Promise<m.ListItemsResponse[]> {
    return this.#all(m.InversionService.method.listItems, () => [request], options);
  }

  /** Runs a study of your own model. `answer` gets up to `parallel` questions at once. */
  driveStudy(
    study: Init<typeof m.RunStudyRequestSchema>,
    answer: Answerer,
    options: DriveOptions = {},
  ): Events {
    return this.#drive(
      m.CycleService.method.driveStudy,
      { study, model: options.model },
      answer,
      options,
    );
  }

  /** Runs RoundTripCodeEval on your own model, as `driveStudy` does for the cycle. */
  driveInversion(
    inversion: Init<typeof m.RunInversionRequestSchema>,
    answer: Answerer,
    options: DriveOptions = {},
  ): Events {
    return this.#drive(
      m.InversionService.method.driveInversion,
      { inversion, model: options.model },
      answer,
      options,
    );
  }

  close(): void {
    this.#channel.close();
  }

  #unary<I extends DescMessage, O extends DescMessage>(method: Method<I, O>) {
    return (request: Init<I>, options?: CallOptions): Promise<MessageShape<O>> =>
      this.#answer(method, () => [request], options);
  }

  async #answer<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    requests: () => Requests<I>,
    options?: CallOptions,
  ): Promise<MessageShape<O>> {
    return (await this.#all(method, requests, options))[0]!;
  }

  async *#once<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    requests: Requests<I>,
    options: CallOptions = {},
  ): AsyncGenerator<MessageShape<O>, void> {
    const call = new Call(this.#channel, method, findDeadline(options));
    yield* call.sendAll(requests).responses(options.signal);
  }

  /** Each try calls `requests` anew. */
  async #all<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    requests: () => Requests<I>,
    options: CallOptions = {},
  ) {
    const { signal } = options;
    const resumption = new Resumption(this.#retries, findDeadline(options));
    for (;;) {
      try {
        const call = new Call(this.#channel, method, resumption.deadline).sendAll(requests());
        const responses: MessageShape<O>[] = [];
        for await (const response of call.responses(signal)) responses.push(response);
        return responses;
      } catch (error) {
        await pause(resumption.pauseAfter(error), signal);
      }
    }
  }

  #stream<I extends DescMessage, O extends typeof m.EventSchema | typeof m.CheckResponseSchema>(
    method: Method<I, O>,
  ) {
    return (request: Init<I>, options: CallOptions = {}): AsyncGenerator<MessageShape<O>, void> =>
      this.#resumed(options, (resumption) =>
        new Call(this.#channel, method, resumption.deadline)
          .sendAll([resumption.requestFor(create(method.input, request))])
          .responses(options.signal),
      );
  }

  #drive<I extends DriveRequest>(
    method: Method<I, typeof m.DriveResponseSchema>,
    first: Init<I>,
    answer: Answerer,
    options: CallOptions,
  ): Events {
    const given = new Map<string, m.Completion>(); // so that a resumed run does not ask the model again
    const channel = this.#channel;
    return this.#resumed(options, async function* ({ deadline }) {
      const call = new Call(channel, method, deadline).send(first);
      const ended = new AbortController();
      const signal = options.signal
        ? AbortSignal.any([options.signal, ended.signal])
        : ended.signal;

      async function reply(question: m.Question) {
        const key = hashContent([question.prompt, question.sampling]);
        const completion =
          given.get(key) ?? create(m.CompletionSchema, await answer(question, signal));
        if (signal.aborted) return;
        given.set(key, completion);
        call.send({ completion: { ...completion, id: question.id } } as Init<I>);
      }

      try {
        for await (const { response } of call.responses(signal)) {
          if (response.case === "event") yield response.value;
          if (response.case === "question")
            reply(response.value).catch((error) => ended.abort(error));
        }
      } finally {
        ended.abort();
      }
    });
  }

  async *#resumed<T extends Streamed>(
    options: CallOptions,
    ask: (resumption: Resumption) => AsyncIterable<T>,
  ): AsyncGenerator<T, void> {
    const { signal } = options;
    const resumption = new Resumption(this.#retries, findDeadline(options));
    for (;;) {
      try {
        for await (const event of ask(resumption)) if (resumption.isNew(event)) yield event;
        return;
      } catch (error) {
        await pause(resumption.pauseAfter(error), signal);
      }
    }
  }
}

function asRequest(code: OneFunction): Init<typeof m.MeasureRequestSchema> {
  return typeof code === "string" ? { code } : code;
}

async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

function findDeadline({ timeoutMs = Infinity }: CallOptions): number {
  return Date.now() + timeoutMs;
}
