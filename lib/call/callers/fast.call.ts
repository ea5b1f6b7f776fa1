import { signalAmong } from '../argument-signal.js';
import type { AttemptContext } from '../call-context.js';
import { nextCallId, type Operation } from '../call.js';
import type { Execution } from '../execution.js';
import type { FastCall, FastPath } from '../fast-path.js';
import type { Deadline } from '../time/deadlines.js';
import { PromiseCall } from './promise.call.js';

const TIMED_OUT = Symbol('timed out');

/** A call for a promise that stays one small object until its attempt fails or times out. */
class FastPromiseCall implements FastCall, AttemptContext {
  startedAt: number | undefined = undefined;
  timedOut: boolean = false;
  controller: AbortController | undefined = undefined;
  permit: unknown = undefined;
  deadline: Deadline | undefined = undefined;
  execution: Execution | undefined = undefined;
  private readonly id: number = nextCallId();
  private result: Promise<unknown> | undefined = undefined;
  private resolve: ((value: unknown) => void) | undefined = undefined;

  constructor(
    private readonly path: FastPath,
    private readonly operation: Operation,
    private readonly instance: unknown,
    private readonly args: readonly unknown[],
  ) {}

  get attempt(): number {
    return 1;
  }

  get signal(): AbortSignal {
    return this.execution?.signal ?? (this.controller ??= new AbortController()).signal;
  }

  now(): number {
    return (this.startedAt ??= performance.now());
  }

  run(): Promise<unknown> {
    try {
      const ending = this.deadline ? this.invokeUntilDeadline() : this.invoke();
      return ending.then(this.end.bind(this), this.fail.bind(this));
    } catch (error) {
      return new Promise((resolve) => resolve(this.fail(error)));
    }
  }

  /** Through the promise, so that the call goes on in the async context of its caller. */
  expire(): void {
    // It is unset only if the stack overflowed before the call could start.
    this.resolve?.(TIMED_OUT);
  }

  private invokeUntilDeadline(): Promise<unknown> {
    let onError: (error: unknown) => void;
    const ending = new Promise((resolve, reject) => {
      this.resolve = resolve;
      onError = reject;
    });
    (this.result = this.invoke()).then(this.resolve, onError!);
    return ending;
  }

  private invoke(): Promise<unknown> {
    return Promise.resolve(this.operation.invoke(this.instance, this.args, this));
  }

  private end(value: unknown): unknown {
    if (value === TIMED_OUT) return this.fail(value);
    this.path.succeed(this, this.startedAt === undefined ? undefined : performance.now());
    return value;
  }

  private fail(error: unknown): unknown {
    const call = new PromiseCall(this.operation, this.instance, this.args, this.id);
    this.timedOut = error === TIMED_OUT;
    call.resume(this.path, this);
    if (this.timedOut) this.execution!.follow(this.result!);
    else this.execution!.onError(error);
    return call.answer();
  }
}

export function callAsPromise(operation: Operation, instance: unknown, args: readonly unknown[]): Promise<unknown> {
  const path = operation.chain.fastPath;
  if (path && !operation.tracksContext && !signalAmong(args) && !operation.callerSignal(args)) {
    const call = new FastPromiseCall(path, operation, instance, args);
    if (path.tryEnter(call)) return call.run();
  }
  return new PromiseCall(operation, instance, args, nextCallId()).run();
}
