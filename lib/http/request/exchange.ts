import { AxiosHeaders, isAxiosError, type AxiosResponse, type InternalAxiosRequestConfig } from 'axios';
import { CallTiming } from '../../call/time/call-timing.js';
import { timeLimitOf } from '../../call/time/fair-chance.js';
import {
  droppedSocketFailure,
  mistakeFailure,
  type AttemptExecution,
  type RequestAttempt,
} from '../../pipeline/request/request-attempt.js';
import type { RequestCall } from '../../pipeline/request/request.call.js';
import { DEADLINE_HEADER, SentDeadline } from '../../pipeline/request/sent-deadline.js';
import type { Host, HostResult } from '../hosts/host.js';
import { AttemptSignal } from './attempt-signal.js';
import type { Client } from './client.js';
import { Connection } from './connection.js';
import { codeOfStatus, FailedExchange, isNetworkError } from './failed-exchange.js';
import { withParsedBody } from './parsed-response.js';
import { releaseBody } from './response-body.js';
import type { StallWatch } from './stall-monitor.js';

/** One attempt: a request to one host, and what came of it. */
export class Exchange implements RequestAttempt {
  /** What the adapter answered, whatever its status. */
  answer: AxiosResponse | undefined = undefined;
  /** What the adapter rejected with. */
  error: unknown = undefined;
  /** What the policies got in place of `answer`. */
  response: AxiosResponse | undefined = undefined;
  /** What the policies got in place of `error`, or for a status of 400 or more. */
  failure: FailedExchange | undefined = undefined;
  ended: boolean = false;
  private connection: Connection;
  /** The call's own timing also covers other hosts. */
  private readonly timing: CallTiming;
  private readonly deadline: SentDeadline | undefined;
  private readonly stalls: StallWatch | undefined;

  constructor(
    private readonly client: Client,
    private readonly config: InternalAxiosRequestConfig,
    private readonly attempt: AttemptExecution,
    readonly host: Host | undefined,
    private readonly owner: RequestCall,
  ) {
    this.timing = new CallTiming(performance.now(), attempt.call.timing);
    this.connection = new Connection(attempt, client, this.timing);
    this.timing.recent = host?.latency;
    this.timing.beginAttempt(this.timing.startedAt);
    this.deadline = client.settings.propagateDeadline ? SentDeadline.of(attempt) : undefined;
    this.stalls = host && client.settings.pool?.rules?.latency ? client.stalls.watch() : undefined;
  }

  get neverSent(): boolean {
    return this.connection.neverMade;
  }

  release(): void {
    releaseBody(this.answer);
  }

  async run(): Promise<AxiosResponse> {
    const { config, host } = this;
    let answer: AxiosResponse;
    if (host) host.active++;
    try {
      answer = await this.send().catch((error: unknown) => this.resendIfDropped(error));
    } catch (error) {
      throw this.classify(error);
    } finally {
      this.ended = true;
      this.connection.stopWaiting();
      this.stalls?.stop();
      if (host) host.active--;
    }

    // An interceptor that sends `config` again must come through the policies, not straight to this host.
    answer.config = config;
    this.answer = answer;
    // The call may have ended with another exchange, and then nothing else would free this one.
    if (this.attempt.cancellation) this.release();
    const response = (this.response = withParsedBody(answer));
    const { status } = answer;
    this.deadline?.onAnswer(status);
    this.report(status);
    if (status >= 400) throw this.fail(`answered ${status}`, codeOfStatus(status), response);
    return response;
  }

  private send(): Promise<AxiosResponse> {
    const { client, config, attempt, host, deadline } = this;
    const request = copyOf(config);
    this.connection.addHooks(request);
    request.signal = client.usesNodeAdapter ? new AttemptSignal(attempt) : attempt.signal;
    request.timeout = 0;
    request.validateStatus = null;
    if (host) Object.assign(request, client.router.readdress(config, host.url));
    if (deadline) {
      // A copy, or the next attempt would take this value for the user's.
      const headers = (request.headers = new AxiosHeaders(request.headers));
      headers.set(DEADLINE_HEADER, deadline.headerValue(headers.get(DEADLINE_HEADER)));
    }
    // A user's adapter may return a plain value.
    return Promise.resolve(client.transport(request));
  }

  /** Only once, and on a new connection. So a server that resets every request still fails the attempt. */
  private resendIfDropped(error: unknown): Promise<AxiosResponse> {
    const { attempt, connection } = this;
    if (attempt.cancellation || !connection.wasDropped(error)) throw error;
    connection.closeIdleSockets();
    if (!this.owner.mayResend()) throw error;
    this.connection = new Connection(attempt, this.client, this.timing);
    return this.send();
  }

  private classify(error: unknown): unknown {
    const { attempt, connection } = this;
    if (attempt.cancellation) {
      if (this.isBlamedFor(attempt.cancellation.error)) this.report('no answer');
      return attempt.cancellation.error;
    }
    if (connection.timedOut) {
      this.report('no answer');
      return this.owner.timeoutError('connect', this.client.settings.connectTimeout ?? 0);
    }

    this.error = error;
    if (isAxiosError(error)) {
      error.config = this.config;
      if (error.response) error.response.config = this.config;
    }
    // The code, not the message, which may quote the URL.
    const code = (error as { code?: string } | undefined)?.code;
    const failure = this.fail(`failed with ${code ?? 'an error'}`, code);
    if (connection.wasDropped(error)) attempt.cancel(droppedSocketFailure(failure));
    else if (isNetworkError(error)) this.report('no answer');
    else attempt.cancel(mistakeFailure(failure));
    return failure;
  }

  /** Whether `reason` is a timeout in which this host had a fair chance. */
  private isBlamedFor(reason: unknown): boolean {
    const { timing, cancellation } = this.attempt.call;
    const limit = timeLimitOf(reason, performance.now() - (timing ?? this.timing).startedAt);
    // Only a caller's timeout cancels the call itself.
    return limit !== undefined && this.timing.blames({ ...limit, inherited: reason === cancellation?.error });
  }

  private fail(problem: string, code: string | undefined, response?: AxiosResponse): FailedExchange {
    const { client, config, host } = this;
    const origin = host?.url ?? client.router.foreignOrigin(config) ?? client.settings.base?.origin ?? 'the server';
    const method = (config.method ?? 'get').toUpperCase();
    return (this.failure = new FailedExchange(`${method} to ${origin} ${problem}`, code, response));
  }

  private report(result: HostResult): void {
    const { host } = this;
    if (!host || this.timing.isCutShort) return;
    const now = performance.now();
    const ms = this.timing.attemptMs(now);
    if (result !== 'no answer' && result < 400) host.latency.record(ms, now);
    // We cannot know when, during a stall, the answer arrived.
    this.client.pool?.record(host, result, this.stalls?.stalledMs() ? undefined : ms);
  }
}

/** axios's config has no prototype, and a spread of such an object is several times slower than this loop. */
function copyOf(config: InternalAxiosRequestConfig): InternalAxiosRequestConfig {
  const copy: Record<PropertyKey, unknown> = {};
  for (const key of Object.keys(config)) copy[key] = Reflect.get(config, key);
  for (const key of Object.getOwnPropertySymbols(config)) copy[key] = Reflect.get(config, key);
  return copy as unknown as InternalAxiosRequestConfig;
}
