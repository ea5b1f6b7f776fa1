import { unwatchAbort, watchAbort, type Abortable } from './abort-watch.js';
import { signalAmong } from './argument-signal.js';
import { currentExecution, type AttemptContext, type CallerContext } from './call-context.js';
import { recordCancellation } from './cancellations.js';
import type { Classifier } from './classifier.js';
import { RequestCancelledError } from './errors.js';
import { Failure } from './failure.js';
import type { FastCall, FastPath } from './fast-path.js';
import { recordVerdict } from './inner-verdicts.js';
import type { Interceptor, Sink, Work } from './interceptor.js';
import { linkLateAbort } from './late-abort.js';
import { CallTiming } from './time/call-timing.js';
import { timeLimitOf } from './time/fair-chance.js';
import { isUnrepeatable } from './unrepeatable.js';
import { VERDICTS } from './verdict.js';

/** A protected function, with all that a call needs to run it. */
export interface Operation {
  readonly chain: Interceptor;
  /** Whether `CallContext` is on. */
  readonly tracksContext: boolean;
  /** Whether its work must be visible to calls on the same instance, even while `CallContext` is off. */
  readonly detectsReentry?: boolean;
  /** Whether its work runs in its caller's context and not in one of its own, so that `AsyncLocalStorage` may stay off. */
  readonly isLeaf?: boolean;
  /** Whether the work goes on whatever becomes of its caller. */
  readonly detached?: boolean;
  /** Whether the work goes on when the incoming request around it is cancelled. */
  readonly outlivesRequest?: boolean;
  readonly classifier?: Classifier;
  callerSignal(args: readonly unknown[]): AbortSignal | undefined;
  invoke(instance: unknown, args: readonly unknown[], attempt: AttemptContext): unknown;
}

/** The slot that a call holds under a concurrency limit. */
export interface HeldSlots {
  /**
   * Takes one more slot, if one is free. Call the returned function when the extra work has really ended. If that never
   * happens, the slot is reclaimed some time after the call has ended.
   */
  tryTakeExtra(): (() => void) | undefined;
}

let lastId = 0;

export function nextCallId(): number {
  return ++lastId;
}

/**
 * One call, from the caller's side: the topmost sink, with a subclass for each return kind. Policies never import each
 * other, so they share information through its fields. The fields describe one attempt at a time: to run several at
 * once, give each a `ForkedCall`.
 */
export abstract class Call implements Sink, Abortable {
  below: Work | undefined = undefined;
  /** Attempts started so far. */
  attempts: number = 0;
  /** How many of them were hedges. A retry does not count those. */
  hedges: number = 0;
  /** Attempts whose work has not really ended, cancelled ones included. */
  running: number = 0;
  /** Told when `running` returns to zero. */
  onSettled: (() => void) | undefined = undefined;
  /** When the total timeout passes, by `performance.now()`. */
  deadline: number | undefined = undefined;
  /** When the current attempt's timeout passes. */
  attemptDeadline: number | undefined = undefined;
  /** Set only if a timeout can end the call, or slow calls are counted. Other calls do not read the clock for it. */
  timing: CallTiming | undefined = undefined;
  /** Can forbid another attempt. */
  retryGate: { allowsRetry(): boolean } | undefined = undefined;
  /** Set once a concurrency limit has admitted the call. */
  slots: HeldSlots | undefined = undefined;
  /** The last `fetch` below this call failed, and was already retried or is unsafe to repeat. */
  nestedRequestGaveUp: boolean = false;
  /** Set once the attempt has had to ask a store, such as Redis, whether it may start. That wait is short. */
  awaitsStore: boolean = false;
  /** Set once the caller no longer wants an answer. */
  cancellation: Failure | undefined = undefined;
  /** Stops a result that is still in use: the caller's signal, or else that of the nearest call around this one. */
  lateSignal: AbortSignal | undefined = undefined;
  /** True until `start` returns. */
  protected starting: boolean = false;
  /** The incoming request or the work of another call that made this one, if `CallContext` is on. */
  private enclosing: CallerContext | undefined = undefined;
  private startedAt: number | undefined = undefined;
  private signals: AbortSignal[] | undefined = undefined;

  constructor(
    readonly operation: Operation,
    readonly instance: unknown,
    readonly args: readonly unknown[],
    /** A later call has a higher id. */
    readonly id: number = nextCallId(),
  ) {}

  /** Whether results arrive as items. */
  abstract get streams(): boolean;
  abstract item(value: unknown): void;
  abstract complete(value: unknown): void;
  abstract fail(failure: Failure): void;

  /** Whether the caller waits for one value. While the return kind is unknown, that value travels as an item. */
  get wantsValue(): boolean {
    return !this.streams;
  }

  /** Whether the consumer stopped reading a stream. After an item, that is a success. */
  get left(): boolean {
    return false;
  }

  /** Whether the call was only a trial, to be forgotten by whatever counts calls. */
  get withdrawn(): boolean {
    return false;
  }

  /** Whether a promise from the method or a fallback resolves to the stream, and is not itself an item. */
  get unwrapsPromises(): boolean {
    return false;
  }

  /** Whether two attempts may run at once. For a method, the user says so by asking for hedges. */
  get mayOverlap(): boolean {
    return true;
  }

  /** Whether the attempt is still of use after a wait in a queue. */
  get mayQueue(): boolean {
    return true;
  }

  /** The call that this one is nested in. */
  get parent(): Call | undefined {
    return this.enclosing?.call;
  }

  /** When a timeout of the calls around this one passes. `Infinity` if none is known. */
  get inheritedDeadline(): number {
    return this.enclosing?.deadline ?? Infinity;
  }

  /** Whether a caller can still abort the call. */
  get abortable(): boolean {
    return this.signals !== undefined;
  }

  start(): void {
    const { operation } = this;
    this.starting = true;
    if (!operation.detached) this.watchCaller();
    if (this.cancellation) this.fail(this.cancellation);
    else operation.chain.run(this, this);
    this.starting = false;
  }

  /** Starts in the middle of a first attempt, which has left the fast path. The links see the time at which that began. */
  resume(path: FastPath, started: FastCall): void {
    this.starting = true;
    this.startedAt = started.startedAt;
    path.resume(this, this, started);
    this.starting = false;
  }

  /** `performance.now()`. It costs as much as a policy, so all share one reading on the way to the first attempt. */
  now(): number {
    return this.starting && this.attempts === 0 ? (this.startedAt ??= performance.now()) : performance.now();
  }

  measure(): CallTiming {
    return (this.timing ??= new CallTiming(this.now()));
  }

  /** Returns the number of the attempt. */
  beginAttempt(): number {
    this.timing?.beginAttempt(this.now());
    return ++this.attempts;
  }

  /**
   * The call waits in one of our queues until the returned function is called. Neither this call nor those around it
   * charge that time to their dependency.
   */
  enterQueue(): () => void {
    const timings = [this, ...this.ancestors()].flatMap(({ timing }) => timing ?? []);
    timings.forEach((timing) => timing.pause());
    return () => timings.splice(0).forEach((timing) => timing.resume());
  }

  *ancestors(): Iterable<Call> {
    for (let call = this.parent; call; call = call.parent) yield call;
  }

  /** An attempt or a fallback has resolved. Its result may still use the signal of `controller`. */
  onResolved(controller: AbortController, result: unknown): void {
    if (this.lateSignal) linkLateAbort(this.lateSignal, controller, result);
  }

  /** Whether `reason` is a caller's timeout that counts against the dependency. */
  isBlamedFor(reason: unknown): boolean {
    const { timing } = this;
    if (!timing) return false;
    const limit = timeLimitOf(reason, performance.now() - timing.startedAt);
    return limit !== undefined && timing.blames(limit);
  }

  onWorkStarted(): void {
    this.running++;
  }

  onWorkSettled(): void {
    if (--this.running === 0) this.onSettled?.();
  }

  mayRepeat(failure: Failure): boolean {
    return failure.retryable && !this.nestedRequestGaveUp && !isUnrepeatable(failure.error);
  }

  abort(reason: unknown): void {
    if (this.operation.outlivesRequest && reason instanceof RequestCancelledError) this.enclosing = undefined;
    else this.cancel(this.failureOfAbort(reason));
  }

  protected failureOfAbort(reason: unknown): Failure {
    const failure = this.isBlamedFor(reason) ? this.operation.classifier?.classifyError(reason) : undefined;
    // The caller's own timeout is not the dependency's fault in the caller's method either.
    if (!failure && timeLimitOf(reason, 0)) return new Failure('ignored', reason, VERDICTS.refusal);
    if (failure?.outcome !== 'failure') return new Failure('ignored', reason);
    failure.retryable = false;
    return failure;
  }

  protected cancel(reason: Failure): void {
    if (this.cancellation) return;
    this.cancellation = reason;
    this.below?.cancel(reason);
  }

  /** `error` is about to reach the caller. Call this before `stopWatching`, which forgets the calls around this one. */
  protected passVerdictOn(failure: Failure, error: unknown = failure.error): void {
    if (this.cancellation && failure.error === this.cancellation.error) recordCancellation(error, this);
    if (failure.outerVerdict) recordVerdict(error, failure.outerVerdict, this);
  }

  protected stopWatching(): void {
    this.enclosing = undefined;
    while (this.signals?.length) unwatchAbort(this.signals.pop()!, this);
  }

  private watchCaller(): void {
    const { operation, args } = this;
    const signal = operation.callerSignal(args);
    if (signal) this.watch((this.lateSignal = signal));
    const given = signalAmong(args);
    if (given) this.measure().blameless = given.aborted;
    if (operation.tracksContext) this.nestIn(currentExecution());
  }

  private nestIn(execution: CallerContext | undefined): void {
    const signal = execution?.signalForNestedCalls;
    if (!signal) return;
    this.enclosing = execution;
    this.watch(signal);
    const { enclosing, parent } = this;
    if (!enclosing) return;
    this.lateSignal ??= parent ? parent.lateSignal : signal;
    this.timing?.nestIn(parent?.timing, enclosing.deadline, enclosing.clientDeadline);
  }

  private watch(signal: AbortSignal): void {
    if (signal.aborted) return this.abort(signal.reason);
    this.measure();
    (this.signals ??= []).push(signal);
    watchAbort(signal, this);
  }
}
