import { executionStorage, type AttemptContext, type ExecutionContext } from './call-context.js';
import type { Call, Operation } from './call.js';
import { recordAbortedAttempt } from './cancellations.js';
import type { Failure } from './failure.js';
import type { Sink, Work } from './interceptor.js';
import { discardResult, responseOf } from './response-body.js';
import { openSource } from './sources/open-source.js';
import { PromisedSource } from './sources/promised.source.js';
import type { Source, SourceListener } from './sources/source.js';

/** A user's function, the method or a fallback, and what its results mean. */
export interface Task {
  /** Whether the call's own timeouts cover it. They do not cover a fallback. */
  readonly isAttempt: boolean;
  invoke(call: Call, context: AttemptContext): unknown;
  classifyError(error: unknown, call: Call): Failure;
  classifyValue(value: unknown): Failure | undefined;
  /** The end of a stream may be no success: some SDKs answer an abort by ending their stream. */
  classifyEnd?(returnValue: unknown, call: Call): Failure | undefined;
  /** The work has really ended, which may be long after it was cancelled. */
  onSettled?(call: Call): void;
}

/** One run of a task: the bottom of a chain. */
export class Execution implements Work, SourceListener, ExecutionContext {
  handingOver: boolean = false;
  settled: boolean = false;
  cancellation: Failure | undefined = undefined;
  /** For work of our own that can do without `signal`. */
  onCancel: (() => void) | undefined = undefined;
  private ended = false;
  private emitted = false;
  private source: Source | undefined = undefined;

  constructor(
    private readonly task: Task,
    readonly call: Call,
    private readonly sink: Sink,
    readonly attempt: number,
    private controller: AbortController | undefined = undefined,
  ) {
    sink.below = this;
  }

  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController();
      if (this.cancellation) this.controller.abort(this.cancellation.error);
    }
    return this.controller.signal;
  }

  // A timer or connection made by the work keeps this context for ever, and must not inherit an old cancellation.
  get signalForNestedCalls(): AbortSignal | undefined {
    return this.settled ? undefined : this.signal;
  }

  get deadline(): number {
    if (this.settled) return Infinity;
    if (this.cancellation) return -Infinity;
    const { deadline = Infinity, attemptDeadline = Infinity, inheritedDeadline } = this.call;
    return this.task.isAttempt ? Math.min(deadline, attemptDeadline, inheritedDeadline) : inheritedDeadline;
  }

  start(): void {
    const { call } = this;
    if (call.cancellation) {
      this.onSettled();
      return this.cancel(call.cancellation);
    }
    try {
      const result = needsContext(call.operation) ? this.invokeInContext() : this.task.invoke(call, this);
      if (call.streams) this.read(result);
      else this.follow(Promise.resolve(result));
    } catch (error) {
      this.onError(error);
    }
  }

  follow(result: Promise<unknown>): void {
    result.then(this.onEnd.bind(this), this.onError.bind(this));
  }

  enter<T>(work: () => T): T {
    return needsContext(this.call.operation) ? executionStorage.run(this, work) : work();
  }

  onItem(value: unknown): void {
    if (this.ended) return void discardResult(value);
    if (this.controller && this.call.wantsValue) this.call.onResolved(this.controller, value);
    const failure = this.task.classifyValue(value);
    if (failure) return this.cancel(failure);
    this.emitted = true;
    this.handingOver = true;
    this.sink.item(value);
    this.handingOver = false;
  }

  onEnd(value: unknown): void {
    this.onSettled();
    if (this.ended) return void discardResult(value);
    this.ended = true;
    if (this.controller && !this.call.streams) this.call.onResolved(this.controller, value);
    const failure = this.classifyEnd(value);
    if (failure) this.sink.fail(failure);
    else this.sink.complete(value);
  }

  onError(error: unknown): void {
    this.onSettled();
    if (this.ended) return void discardResult(responseOf(error), this.cancellation?.error);
    this.ended = true;
    this.sink.fail(this.task.classifyError(error, this.call));
  }

  onSettled(): void {
    if (this.settled) return;
    this.settled = true;
    this.task.onSettled?.(this.call);
  }

  pull(): void {
    if (!this.ended) this.source?.pull();
  }

  cancel(reason: Failure): void {
    if (this.ended) return;
    this.ended = true;
    this.cancellation = reason;
    if (this.controller) {
      recordAbortedAttempt(reason.error, this.call);
      this.controller.abort(reason.error);
    }
    this.onCancel?.();
    this.source?.close();
    if (this.emitted && this.call.left) this.sink.complete(undefined);
    else this.sink.fail(reason);
  }

  private classifyEnd(value: unknown): Failure | undefined {
    const { call, task } = this;
    if (!call.streams) return task.classifyValue(value);
    return call.wantsValue ? undefined : task.classifyEnd?.(value, call);
  }

  private invokeInContext(): unknown {
    return this.enter(() => this.task.invoke(this.call, this));
  }

  private read(result: unknown): void {
    this.source = this.call.unwrapsPromises ? new PromisedSource(result, this) : openSource(result, this);
    // The function may itself have cancelled the call.
    if (this.ended) this.source.close();
    else this.source.start();
  }
}

export function needsContext(operation: Operation): boolean {
  return (operation.tracksContext && !operation.isLeaf) || operation.detectsReentry === true;
}
