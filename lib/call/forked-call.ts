import { Call } from './call.js';
import type { Failure } from './failure.js';
import { CallTiming } from './time/call-timing.js';

/**
 * One run of the rest of a chain, beside other runs for the same caller. It has its own attempts and its own
 * cancellation. Its work also counts as its parent's, so a policy further out holds its slot until all forks settle.
 * The policy that forks adds to the parent's `attempts`, and cancels its forks when it is cancelled itself.
 */
export abstract class ForkedCall extends Call {
  constructor(
    private readonly origin: Call,
    earlierAttempts: number,
  ) {
    super(origin.operation, origin.instance, origin.args);
    this.attempts = earlierAttempts;
    this.deadline = origin.deadline;
    this.attemptDeadline = origin.attemptDeadline;
    this.timing = origin.timing && new CallTiming(origin.timing.startedAt, origin.timing);
    this.retryGate = origin.retryGate;
    this.slots = origin.slots;
    this.lateSignal = origin.lateSignal;
  }

  get streams(): boolean {
    return this.origin.streams;
  }

  override get wantsValue(): boolean {
    return this.origin.wantsValue;
  }

  override get left(): boolean {
    return this.origin.left;
  }

  override get withdrawn(): boolean {
    return this.origin.withdrawn;
  }

  override get unwrapsPromises(): boolean {
    return this.origin.unwrapsPromises;
  }

  override get mayOverlap(): boolean {
    return this.origin.mayOverlap;
  }

  override get parent(): Call {
    return this.origin;
  }

  override get inheritedDeadline(): number {
    return this.origin.inheritedDeadline;
  }

  override onWorkStarted(): void {
    super.onWorkStarted();
    this.origin.onWorkStarted();
  }

  override onWorkSettled(): void {
    super.onWorkSettled();
    this.origin.onWorkSettled();
  }

  override onResolved(controller: AbortController, result: unknown): void {
    this.origin.onResolved(controller, result);
  }

  override mayRepeat(failure: Failure): boolean {
    return this.origin.mayRepeat(failure);
  }

  override cancel(reason: Failure): void {
    // Only the fork knows how long its own attempt has run.
    const isAbort = reason === this.origin.cancellation && !this.left;
    super.cancel(isAbort ? this.failureOfAbort(reason.error) : reason);
  }
}
