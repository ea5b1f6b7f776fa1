import { signalAmong } from '../../call/argument-signal.js';
import type { Call } from '../../call/call.js';
import { FailedResult, type Failure } from '../../call/failure.js';
import { FastStep, type FastCall, type FastPath } from '../../call/fast-path.js';
import { Link, type CallSite, type Interceptor, type Sink } from '../../call/interceptor.js';
import { CancellableDelay } from '../../call/time/cancellable-delay.js';
import type { RetryBudget } from './retry-budget.js';
import type { RetryState, WaitingRetry } from './retry-state.js';
import type { RetryEvent, BudgetExhaustedEvent } from './retry.events.js';
import type { RetrySettings } from './retry.options.js';

/** Callers that got the same `Retry-After` come back over this share of it, and not all at once. */
const SPREAD = 0.2;

export class RetryInterceptor implements Interceptor {
  readonly fastPath: FastPath | undefined;

  constructor(
    readonly site: CallSite<RetryEvent | BudgetExhaustedEvent>,
    readonly settings: RetrySettings,
    readonly state: RetryState,
    readonly budget: RetryBudget | undefined,
    /** False under the testing module. */
    readonly waits: boolean,
    readonly next: Interceptor,
  ) {
    this.fastPath = next.fastPath && new FastRetry(next.fastPath, this);
  }

  run(call: Call, sink: Sink): void {
    this.budget?.countCall(call.now());
    this.next.run(call, new RetriedCall(sink, call, this));
  }
}

class FastRetry extends FastStep {
  constructor(
    next: FastPath,
    private readonly policy: RetryInterceptor,
  ) {
    super(next);
  }

  override tryEnter(call: FastCall): boolean {
    if (!this.next.tryEnter(call)) return false;
    this.policy.budget?.countCall(call.now());
    return true;
  }

  resume(call: Call, sink: Sink, started: FastCall): void {
    this.next.resume(call, new RetriedCall(sink, call, this.policy), started);
  }
}

class RetriedCall extends Link implements WaitingRetry {
  private emitted = false;
  private lastFailure: Failure | undefined = undefined;
  private lastDelay = 0;

  constructor(
    above: Sink,
    private readonly call: Call,
    private readonly policy: RetryInterceptor,
  ) {
    super(above);
  }

  override item(value: unknown): void {
    this.emitted = true;
    this.forgetLastFailure();
    this.above.item(value);
  }

  override complete(value: unknown): void {
    this.forgetLastFailure();
    this.above.complete(value);
  }

  override fail(failure: Failure): void {
    const { call, policy, lastFailure } = this;
    policy.state.waiting.delete(this);
    if (failure === lastFailure) return this.above.fail(failure);
    // A refused retry must not hide the failure that called for it.
    if (failure.outcome === 'refusal')
      return this.above.fail(lastFailure && !lastFailure.discarded ? lastFailure : failure);
    this.forgetLastFailure(failure.response);

    const delay = call.mayRepeat(failure) ? this.delayBeforeRetry(failure) : undefined;
    if (delay === undefined || !this.spendBudget(failure.error)) return this.above.fail(failure);
    // A callback above may have aborted the call, at a moment when there was no work to cancel.
    if (call.cancellation) return this.above.fail(call.cancellation);

    this.lastFailure = failure;
    this.lastDelay = delay;
    call.timing?.endAttempt(failure.counts);
    this.wait(policy.waits ? delay : 0, failure);
    const { name, method, events } = policy.site;
    events.listeners?.next({
      type: 'retry',
      name,
      method,
      attempt: this.attempt,
      delayMs: delay,
      error: failure.error,
    });
  }

  giveUp(): void {
    this.cancel(this.lastFailure!);
  }

  /** An attempt and its hedges count as one. */
  private get attempt(): number {
    return this.call.attempts - this.call.hedges;
  }

  private wait(delay: number, failure: Failure): void {
    this.policy.state.waiting.add(this);
    CancellableDelay.start(this, delay, () => this.retry(failure));
  }

  private retry(failure: Failure): void {
    const { call, policy } = this;
    policy.state.waiting.delete(this);
    if (!this.mayRetry()) return this.above.fail(failure);
    // The total timeout is due: give its timer the turn that retries without a wait would never leave it.
    if (performance.now() >= (call.deadline ?? Infinity)) return this.wait(1, failure);

    const { attempts } = call;
    policy.next.run(call, this);
    // The new attempt may need the connection that the old result holds. One that is queued may still be refused.
    // An error is kept until the attempt ends, since it is still the answer if that attempt ends as a refusal.
    if (call.attempts > attempts && failure instanceof FailedResult) failure.discard();
  }

  private forgetLastFailure(replacement?: unknown): void {
    this.lastFailure?.discard(replacement);
    this.lastFailure = undefined;
  }

  private mayRetry(): boolean {
    const { cancellation, retryGate, args } = this.call;
    if (cancellation || this.policy.state.closed || signalAmong(args)?.aborted) return false;
    return retryGate?.allowsRetry() ?? true;
  }

  /** `undefined` when there is to be no retry. */
  private delayBeforeRetry(failure: Failure): number | undefined {
    const { attempts, when, delays, maxRetryAfter, jitters } = this.policy.settings;
    const { deadline = Infinity, inheritedDeadline } = this.call;
    const { attempt } = this;
    if (this.emitted || attempt >= attempts || !this.mayRetry()) return undefined;
    if (when ? !when(failure.error, attempt) : failure.verdict.retry === 'when') return undefined;

    const asked = failure.retryAfterMs;
    if (asked !== undefined && asked > maxRetryAfter) return undefined;
    const backoff = delays(attempt, failure.error, this.lastDelay);
    const now = performance.now();
    if (asked === undefined) return backoff === undefined ? undefined : this.ifInTime(backoff, now, inheritedDeadline);

    const timeLeft = Math.min(deadline, inheritedDeadline) - now;
    // The spread leaves at least half of the spare time to the attempt.
    const spread = jitters ? Math.random() * Math.max(0, Math.min(asked * SPREAD, (timeLeft - asked) / 2)) : 0;
    const delay = Math.max(asked + Math.floor(spread), backoff ?? 0);
    return this.ifInTime(delay, now, Math.min(deadline, inheritedDeadline));
  }

  /** Otherwise the call would be cancelled during the wait. If we stop now, it gets the real error, or its fallback. */
  private ifInTime(delay: number, now: number, deadline: number): number | undefined {
    if (now + delay < deadline) return delay;
    this.call.timing?.clientDeadline?.onGivenUp(deadline);
    return undefined;
  }

  private spendBudget(error: unknown): boolean {
    if (this.policy.budget?.trySpend() ?? true) return true;
    const { name, method, events } = this.policy.site;
    events.listeners?.next({ type: 'budget-exhausted', name, method, error });
    return false;
  }
}
