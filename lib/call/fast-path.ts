import type { Call } from './call.js';
import type { Execution } from './execution.js';
import type { Sink } from './interceptor.js';
import type { Deadline, Expiring } from './time/deadlines.js';

/** What the policies know of a call on the fast path. It has made one attempt, and has no `Call` and no links yet. */
export interface FastCall extends Expiring {
  /** By `performance.now()`. Set only if a step has asked for `now`. */
  readonly startedAt: number | undefined;
  readonly timedOut: boolean;
  /** Set once the method has read its signal. */
  readonly controller: AbortController | undefined;
  /** What the circuit breaker has given to the call. */
  permit: unknown;
  deadline: Deadline | undefined;
  /** Set by `resume`. */
  execution: Execution | undefined;
  /** The time at which the call started. */
  now(): number;
}

/**
 * What an interceptor and those after it do for the most common call: one for a promise, which nothing delays or refuses,
 * and whose first attempt succeeds in time. Any other outcome is left to the links, so each rule is written only there.
 */
export interface FastPath {
  /** Takes what the call needs. If it returns false, it has changed nothing, and the call goes through `run`. */
  tryEnter(call: FastCall): boolean;
  /** Gives it all back. `now` is set if `startedAt` is. */
  succeed(call: FastCall, now: number | undefined): void;
  /** The attempt has failed or timed out. Builds the links that `run` would have built, and gives them what was taken. */
  resume(call: Call, sink: Sink, started: FastCall): void;
}

/** The fast path of an interceptor that has nothing to do before a failure. A subclass overrides what it cares about. */
export abstract class FastStep implements FastPath {
  constructor(protected readonly next: FastPath) {}

  tryEnter(call: FastCall): boolean {
    return this.next.tryEnter(call);
  }

  succeed(call: FastCall, now: number | undefined): void {
    this.next.succeed(call, now);
  }

  abstract resume(call: Call, sink: Sink, started: FastCall): void;
}
