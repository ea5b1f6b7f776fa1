import { signalAmong } from '../argument-signal.js';
import type { AttemptContext } from '../call-context.js';
import { nextCallId, type Operation } from '../call.js';
import type { Execution } from '../execution.js';
import type { FastCall, FastPath } from '../fast-path.js';
import type { Deadline } from '../time/deadlines.js';
import { PromiseCall } from './promise.call.js';

/** A call for a promise that stays one small object until its attempt fails or times out. */
class FastPromiseCall implements FastCall, AttemptContext {
  startedAt: number | undefined = undefined;
  timedOut: boolean = false;
  controller: AbortController | undefined = undefined;
  permit: unknown = undefined;
  deadline: Deadline | undefined = undefined;
  execution: Execution | undefined = undefined;
  private readonly id: number = nextCallId();
  private resolve: ((value: unknown) => void) | undefined = undefined;
  private reject: ((error: unknown) => void) | undefined = undefined;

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

  /** Without a timeout, the call cannot end before its attempt. So it needs no promise of its own. */
  run(): Promise<unknown> {
    if (!this.deadline) return this.invoke().then(this.succeed.bind(this), this.fail.bind(this));
    const promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    this.invoke().then(this.onEnd.bind(this), this.onError.bind(this));
    return promise;
  }

  expire(): void {
    this.timedOut = true;
    this.resume();
  }

  private invoke(): Promise<unknown> {
    try {
      return Promise.resolve(this.operation.invoke(this.instance, this.args, this));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private succeed(value: unknown): unknown {
    this.path.succeed(this, this.startedAt === undefined ? undefined : performance.now());
    return value;
  }

  private fail(error: unknown): unknown {
    const call = this.resume();
    this.onError(error);
    return call.answer();
  }

  private onEnd(value: unknown): void {
    if (this.execution) this.execution.onEnd(value);
    else this.resolve!(this.succeed(value));
  }

  private onError(error: unknown): void {
    if (!this.execution) this.resume();
    this.execution!.onError(error);
  }

  private resume(): PromiseCall {
    const call = new PromiseCall(this.operation, this.instance, this.args, this.id);
    call.resolve = this.resolve;
    call.reject = this.reject;
    call.resume(this.path, this);
    return call;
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
