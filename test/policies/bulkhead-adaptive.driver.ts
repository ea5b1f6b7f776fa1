import { jest } from '@jest/globals';
import { AdaptiveLimit, type AttemptResult } from '../../lib/policies/bulkhead/adaptive/adaptive-limit.js';
import { Round, type Attempt } from '../../lib/policies/bulkhead/adaptive/round.js';
import { useFakeTime } from '../support/time.js';

/**
 * A complete round with `answers` answers and `drops` 503s. As the round sees them, with its 1 ms for noise, the answers
 * take `ms`. Their logarithms are `spread` above and below that, in turn.
 */
export function roundOf(ms: number, { answers = 10, drops = 0, spread = 0, load = 10 } = {}) {
  const round = new Round(answers + drops, 0);
  for (let index = 0; index < answers; index++)
    round.end(round.start(0, load), ms * Math.exp(index % 2 ? spread : -spread) - 1, false);
  for (let index = 0; index < drops; index++) round.end(round.start(0, load), undefined, true);
  return round;
}

export interface Traffic {
  /** The latency, as a multiple of the baseline. */
  times?: number;
  result?: AttemptResult;
  /** The slots in use. */
  load?: number;
  /** Whether calls wait for a slot. */
  full?: boolean;
}

/** Feeds an `AdaptiveLimit` one attempt at a time. The load is only reported, so each round has just the given latency. */
export class Driver {
  now = 1000;
  queued = 0;
  /** Each new limit, in order. */
  changes: number[] = [];
  readonly limit = new AdaptiveLimit(this);
  readonly limits: { minConcurrent: number; maxConcurrent: number };
  private readonly baselineMs: number;

  constructor({ min = 1, max = 100, baselineMs = 100 } = {}) {
    this.limits = { minConcurrent: min, maxConcurrent: max };
    this.baselineMs = baselineMs;
    useFakeTime();
    // No experiment of the replicas is due then.
    jest.setSystemTime(3999);
  }

  onLimitChange(limit: number) {
    this.changes.push(limit);
  }

  wait(ms: number) {
    this.now += ms;
    return this;
  }

  start({ load = 16, full = false }: Traffic = {}) {
    this.queued = full ? 1 : 0;
    return this.limit.onStart(this.now, load);
  }

  end(attempt: Attempt, result: AttemptResult = 'answer') {
    this.limit.onEnd(attempt, this.now);
    this.limit.onResult(attempt, result, this.now, attempt.load);
  }

  refuse(load = 16) {
    this.limit.onFull(this.now, load);
    return this;
  }

  call(traffic: Traffic = {}) {
    const attempt = this.start(traffic);
    this.wait((traffic.times ?? 1) * this.baselineMs - 1).end(attempt, traffic.result);
    return attempt;
  }

  calls(count: number, traffic?: Traffic) {
    for (let index = 0; index < count; index++) this.call(traffic);
    return this;
  }

  /** Makes calls, which repeat `pattern`, until a round is complete. */
  round(...pattern: Traffic[]) {
    this.countCalls(pattern, ({ round }) => round.isComplete(this.now));
    return this;
  }

  rounds(count: number, ...pattern: Traffic[]) {
    for (let index = 0; index < count; index++) this.round(...pattern);
    return this;
  }

  untilChange(...pattern: Traffic[]) {
    this.callsUntilChange(...pattern);
    return this;
  }

  callsUntilChange(...pattern: Traffic[]) {
    const { length } = this.changes;
    return this.countCalls(pattern, () => this.changes.length > length);
  }

  /** Starts a whole sample of a steady dependency, 10 ms apart, and answers none of it. */
  hangSample(traffic?: Traffic) {
    return Array.from({ length: 10 }, () => this.wait(10).start(traffic));
  }

  /** Leaves the changes so far out of `changes`. */
  forget() {
    this.changes = [];
    return this;
  }

  private countCalls(pattern: Traffic[], isDone: (attempt: Attempt) => boolean) {
    for (let count = 1; count <= 200; count++)
      if (isDone(this.call(pattern[(count - 1) % pattern.length]))) return count;
    throw new Error('200 calls were not enough');
  }
}

type Options = ConstructorParameters<typeof Driver>[0];

/** At its ceiling, after so much steady traffic that a round has 10 attempts and the smallest margin, 0.15. */
export function steady(options?: Options, usualLoad = 16) {
  return new Driver(options).rounds(40, { load: usualLoad });
}

/** An experiment has found a capacity of 16 calls, so the limit is 23.4. */
export function limitedTo23(options?: Options) {
  return steady(options).untilChange({ times: 4, load: 90 }).rounds(2).forget();
}

/** A full round at twice the baseline has cut the limit from 100 to 76.5. */
export function limitedTo77(options?: Options) {
  return steady(options).round({ times: 2, full: true }).forget();
}
