import { Call, type Operation } from '../call.js';
import { FailedResult, type Failure } from '../failure.js';

/** A call for a promise. It makes the promise last, since a refusal or a fallback often ends the call as it starts. */
export class PromiseCall extends Call {
  private resolve: ((value: unknown) => void) | undefined = undefined;
  private reject: ((error: unknown) => void) | undefined = undefined;
  private state: 'pending' | 'fulfilled' | 'rejected' = 'pending';
  private outcome: unknown = undefined;

  // Written out, since the compiler's own would spread `arguments` on every call.
  constructor(operation: Operation, instance: unknown, args: readonly unknown[], id: number) {
    super(operation, instance, args, id);
  }

  get streams(): boolean {
    return false;
  }

  run(): Promise<unknown> {
    try {
      this.start();
    } catch (error) {
      // No chain throws, unless the stack overflows.
      return Promise.reject(error);
    }
    return this.promise();
  }

  /** For the end of a `then` callback. A retry or a fallback leaves the call pending. */
  answer(): unknown {
    if (this.state === 'rejected') throw this.outcome;
    return this.state === 'fulfilled' ? this.outcome : this.promise();
  }

  item(): void {}

  complete(value: unknown): void {
    this.end('fulfilled', value);
    this.resolve?.(value);
  }

  fail(failure: Failure): void {
    if (failure instanceof FailedResult) return this.complete(failure.result);
    this.passVerdictOn(failure);
    this.end('rejected', failure.error);
    this.reject?.(failure.error);
  }

  private end(state: 'fulfilled' | 'rejected', outcome: unknown): void {
    this.stopWatching();
    this.state = state;
    this.outcome = outcome;
  }

  private promise(): Promise<unknown> {
    if (this.state === 'fulfilled') return Promise.resolve(this.outcome);
    if (this.state === 'rejected') return Promise.reject(this.outcome);
    return new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }
}
