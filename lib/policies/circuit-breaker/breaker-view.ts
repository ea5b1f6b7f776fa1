import { OptionPath, show } from '../../options/option-path.js';
import { oneOf, type Parser } from '../../options/values.js';
import type { Breaker } from './breaker.js';
import type { CircuitState } from './circuit-breaker.events.js';
import type { BreakerHandle, BreakerMode, BreakerSnapshot } from './circuit-breaker.registry.js';
import type { Circuit } from './circuit.js';

export const BREAKER_MODES: readonly BreakerMode[] = ['auto', 'forced-open', 'disabled', 'observe'];
export const breakerMode: Parser<BreakerMode> = oneOf(...BREAKER_MODES);

/** Looks its circuit up on each use, so it stays right when a key is evicted. */
export class BreakerView implements BreakerHandle {
  readonly name: string;
  readonly #breaker: Breaker;

  constructor(
    breaker: Breaker,
    readonly key: string | undefined,
  ) {
    this.#breaker = breaker;
    this.name = breaker.name;
  }

  /** If no call can have a key, all calls meet the circuit without one. */
  get #circuit(): Circuit {
    return this.#breaker.peek(this.#breaker.mayGetKeys ? this.key : undefined);
  }

  get state(): CircuitState {
    return this.#circuit.state;
  }

  get mode(): BreakerMode {
    return this.#circuit.mode;
  }

  setMode(mode: BreakerMode): void {
    const parsed = breakerMode(mode, new OptionPath(`Breaker ${show(this.name)}`, 'mode'));
    if (this.key !== undefined && !this.#breaker.acceptsCommandFor(this.key)) return;
    this.#breaker.application.observer?.onCommand(this.name, this.key, parsed);
    this.#breaker.setMode(this.key, parsed);
  }

  reset(): void {
    if (this.key !== undefined && !this.#breaker.acceptsCommandFor(this.key)) return;
    this.#breaker.application.observer?.onCommand(this.name, this.key, 'reset');
    this.#breaker.reset(this.key);
  }

  keys(): string[] {
    return this.#breaker.keyedCircuits().map(([key]) => key);
  }

  snapshot(): BreakerSnapshot {
    const snapshot = snapshotOf(this.#breaker, this.#circuit);
    return this.key === undefined && this.#breaker.isKeyed && this.#breaker.mayGetKeys
      ? { ...snapshot, keys: this.#breaker.countKeys() }
      : snapshot;
  }

  toJSON(): BreakerSnapshot {
    return this.snapshot();
  }
}

export function snapshotOf(breaker: Breaker, circuit: Circuit): BreakerSnapshot {
  const { key, state, mode, changedAt, retryAfter, slowStart, counts } = circuit;
  const rate = (count: number): number => (count === 0 ? 0 : (count * 100) / counts.calls);
  return {
    name: breaker.name,
    ...(key !== undefined && { key }),
    state,
    mode,
    critical: breaker.settings.critical,
    since: new Date(changedAt).toISOString(),
    ...(retryAfter !== undefined && { retryAfterMs: retryAfter }),
    ...(slowStart && { slowStart: { share: slowStart.share, remainingMs: Math.ceil(slowStart.remaining) } }),
    ...counts,
    failureRate: rate(counts.failures),
    slowCallRate: rate(counts.slowCalls),
  };
}
