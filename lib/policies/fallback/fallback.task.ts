import { isObservable, lastValueFrom } from 'rxjs';
import type { Call } from '../../call/call.js';
import type { Task } from '../../call/execution.js';
import { ThrownFailure, type Failure } from '../../call/failure.js';

/** A fallback runs and is cancelled like an attempt, but its result and errors are not classified. */
export class FallbackTask implements Task {
  readonly isAttempt: boolean = false;

  constructor(private readonly produce: () => unknown) {}

  invoke(call: Call): unknown {
    const result = this.produce();
    return !call.streams && isObservable(result) ? lastValueFrom(result) : result;
  }

  classifyError(error: unknown): Failure {
    return new ThrownFailure('failure', error);
  }

  classifyValue(): undefined {
    return undefined;
  }
}

/** Whether a fallback's result is the answer itself, and not a promise or an Observable of it. */
export function isPlainValue(result: unknown): boolean {
  return !isObservable(result) && typeof (result as Partial<PromiseLike<unknown>> | undefined)?.then !== 'function';
}
