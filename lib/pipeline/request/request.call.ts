import { currentExecution, type CallerContext } from '../../call/call-context.js';
import { Call } from '../../call/call.js';
import { FailedResult, type Failure } from '../../call/failure.js';
import { markUnrepeatable } from '../../call/unrepeatable.js';
import { VERDICTS } from '../../call/verdict.js';
import { retryPolicy } from '../../policies/retry/retry.policy.js';
import { CallTimeoutError, type TimeoutPhase } from '../../policies/timeout/timeout.error.js';
import type { TimeoutSettings } from '../../policies/timeout/timeout.options.js';
import { timeoutPolicy } from '../../policies/timeout/timeout.policy.js';
import type { EventBus } from '../event-bus.js';
import type { Pipeline } from '../pipeline.js';
import { isRetryableStatus } from './repetition.js';
import type { AttemptExecution, RequestAttempt } from './request-attempt.js';

/** One HTTP request, through all its attempts. It holds the rules that the HTTP client and `fetch` share. */
export abstract class RequestCall<Exchange extends RequestAttempt = RequestAttempt> extends Call {
  override readonly instance: unknown = this;
  /** The decorated method or the route that made the request. */
  protected readonly caller: CallerContext | undefined = currentExecution();
  /** The exchanges under way, and those that have ended since the last one began. */
  private exchanges: Exchange[] = [];

  constructor(
    protected readonly pipeline: Pipeline,
    private readonly events: EventBus,
    args: readonly unknown[],
  ) {
    super(pipeline, undefined, args);
  }

  get streams(): boolean {
    return false;
  }

  override get mayOverlap(): boolean {
    return this.isIdempotent() && !this.hasOneShotBody();
  }

  protected get exchangesUnderWay(): Exchange[] {
    return this.exchanges.filter(({ ended }) => !ended);
  }

  protected get timeouts(): TimeoutSettings | undefined {
    return this.pipeline.resolved?.policies.get(timeoutPolicy)?.settings;
  }

  abstract send(attempt: AttemptExecution): Promise<unknown>;
  protected abstract isIdempotent(): boolean;
  protected abstract hasOneShotBody(): boolean;

  override mayRepeat(failure: Failure): boolean {
    if (!super.mayRepeat(failure) || this.isUnsafeToRepeat()) return false;
    const status = this.exchangeOf(failure)?.response?.status;
    // `outerVerdict` is that of the user's rules, if they decided.
    const isWanted = failure.retryRequested || failure.outerVerdict === VERDICTS.failure;
    return status === undefined || isWanted || isRetryableStatus(status);
  }

  /** Whether a request whose reused socket was dropped may be sent again at once, as part of the same attempt. */
  mayResend(): boolean {
    return this.pipeline.resolved?.policies.get(retryPolicy) !== undefined && !this.isUnsafeToRepeat();
  }

  /** Each subclass passes a later abort on to the body that it delivers. */
  override onResolved(): void {}

  item(): void {}

  protected begin(exchange: Exchange): Exchange {
    for (const earlier of this.exchanges) earlier.release();
    this.exchanges = this.exchangesUnderWay;
    this.exchanges.push(exchange);
    return exchange;
  }

  /** Ends the call with that exchange, and frees all others. */
  protected settleOn(delivered: Exchange | undefined): Exchange | undefined {
    this.stopWatching();
    for (const exchange of this.exchanges) if (exchange !== delivered) exchange.release();
    return delivered;
  }

  protected exchangeWith(response: unknown): Exchange | undefined {
    return this.exchanges.find((exchange) => exchange.response === response);
  }

  protected exchangeOf(failure: Failure): Exchange | undefined {
    if (failure instanceof FailedResult) return this.exchangeWith(failure.result);
    return this.exchanges.find((exchange) => exchange.failure !== undefined && exchange.failure === failure.error);
  }

  protected isUnsafeToRepeat(): boolean {
    const { exchanges } = this;
    if (exchanges.length === 0) return false;
    return this.hasOneShotBody() || (!this.isIdempotent() && exchanges.some(({ neverSent }) => !neverSent));
  }

  /** An outer retry must not multiply ours, or repeat what we would not. */
  protected forbidsOuterRetry(): boolean {
    return this.attempts - this.hedges > 1 || this.isUnsafeToRepeat();
  }

  protected final<T>(outcome: T): T {
    if (this.forbidsOuterRetry()) markUnrepeatable(outcome);
    return outcome;
  }

  /** For the limits that no interceptor keeps: the connection's, and the body's. */
  timeoutError(phase: TimeoutPhase, timeoutMs: number): CallTimeoutError {
    const { name, method } = this.pipeline.config;
    this.events.listeners?.next({ type: 'timeout', name, method, phase, timeoutMs });
    return new CallTimeoutError({ policy: name, method, phase, timeoutMs });
  }
}
