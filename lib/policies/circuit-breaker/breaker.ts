import { Logger } from '@nestjs/common';
import type { EventPublisher } from '../../call/events.js';
import { BurstLimit } from '../../call/time/burst-limit.js';
import { LogThrottle } from '../../call/time/log-throttle.js';
import { show } from '../../options/option-path.js';
import type { CircuitState, StateChangeEvent } from './circuit-breaker.events.js';
import type { CircuitSettings } from './circuit-breaker.options.js';
import type { BreakerMode, BreakerSnapshot } from './circuit-breaker.registry.js';
import { Circuit, type CircuitOwner } from './circuit.js';
import { KeyIndex } from './key-index.js';
import { KeyedCircuits } from './keyed-circuits.js';
import type { CircuitObserver } from './remote-open-state.js';

const MAX_KEY_LINES = 20;

const logger = new Logger('CircuitBreaker');

/** The state of one breaker name: the unkeyed circuit, and a circuit for each key. */
export class Breaker implements CircuitOwner {
  readonly unkeyed: Circuit;
  readonly keyIndex: KeyIndex = new KeyIndex();
  /** Whether a call can have a key: by the `key` option, through `execute`, or as another origin of an HTTP client. */
  mayGetKeys: boolean = false;
  /** Whether a method has the `key` option, or a call has had a key. */
  callsHaveKeys: boolean = false;
  private keyed: KeyedCircuits | undefined = undefined;
  private readonly keyLines = new BurstLimit(MAX_KEY_LINES, (count) => this.logLeftOut(count));
  private readonly keyWarnings = new LogThrottle();

  constructor(
    readonly name: string,
    public settings: CircuitSettings,
    readonly application: {
      readonly events: EventPublisher<StateChangeEvent>;
      readonly observer: CircuitObserver | undefined;
    },
  ) {
    this.unkeyed = new Circuit(undefined, settings, this);
  }

  get isKeyed(): boolean {
    return this.keyed !== undefined;
  }

  expectKeys(): KeyedCircuits {
    return (this.keyed ??= new KeyedCircuits(this.settings.maxKeys));
  }

  /** Whether a command for one key can ever affect a call. It warns unless calls are known to have keys. */
  acceptsCommandFor(key: string): boolean {
    const { name, mayGetKeys } = this;
    if (this.callsHaveKeys || !this.keyWarnings.allows()) return mayGetKeys;
    const problem = mayGetKeys
      ? `has had no call with a key. The command for ${show(key)} affects only later calls with that key`
      : `has no keys, so the command for ${show(key)} changes nothing`;
    logger.warn(`Circuit ${show(name)} ${problem}. Leave the key out, or give the breaker a \`key\` option.`);
    return mayGetKeys;
  }

  /** The circuit for a call, made if the key is new. */
  circuit(key: string | undefined): Circuit {
    if (key === undefined) return this.unkeyed;
    return this.keyed?.get(key) ?? this.store(key, this.newCircuit(key), false);
  }

  /** The circuit for a reader. A key that is not kept reads as new, and stays unkept. */
  peek(key: string | undefined): Circuit {
    return key === undefined ? this.unkeyed : (this.keyed?.get(key) ?? this.newCircuit(key));
  }

  /** Whether `circuit(key)` would evict none. */
  hasRoomFor(key: string | undefined): boolean {
    const { keyed } = this;
    return key === undefined || !keyed || keyed.size < keyed.maxKeys || keyed.get(key) !== undefined;
  }

  allCircuits(): Circuit[] {
    return [this.unkeyed, ...this.keyedCircuits().map(([, circuit]) => circuit)];
  }

  keyedCircuits(): [string, Circuit][] {
    return this.keyed?.entries() ?? [];
  }

  /** The keys whose mode is not that of the breaker. */
  pinnedCircuits(): Iterable<Circuit> {
    return this.keyed?.pinned() ?? [];
  }

  countKeys(): NonNullable<BreakerSnapshot['keys']> {
    return this.keyIndex.count(this.keyed?.size ?? 0);
  }

  /** Without a key, the mode is set for every key, present and future. */
  setMode(key: string | undefined, mode: BreakerMode): void {
    if (key === undefined) this.unkeyed.setMode(mode);
    const targets = key === undefined ? this.keyedCircuits() : [[key, this.circuit(key)] as const];
    for (const [target, circuit] of targets) {
      // A listener may have set another mode meanwhile, or made a call that evicted this key.
      circuit.setMode(key === undefined ? this.unkeyed.mode : mode);
      const pinned = circuit.mode !== this.unkeyed.mode;
      if (!circuit.evicted && pinned !== this.expectKeys().isPinned(target)) this.store(target, circuit, pinned);
    }
  }

  reset(key: string | undefined): void {
    (key === undefined ? this.allCircuits() : [this.peek(key)]).forEach((circuit) => circuit.reset());
  }

  configure(settings: CircuitSettings): void {
    this.settings = settings;
    this.allCircuits().forEach((circuit) => circuit.configure(settings));
    const previous = this.keyed;
    if (!previous || previous.maxKeys === settings.maxKeys) return;
    this.keyed = new KeyedCircuits(settings.maxKeys);
    previous.entries().forEach(([key, circuit]) => this.store(key, circuit, previous.isPinned(key)));
  }

  dispose(): void {
    this.allCircuits().forEach((circuit) => circuit.dispose());
    this.keyLines.flush();
  }

  onTransition(circuit: Circuit, from: CircuitState, to: CircuitState, reason: string): void {
    const { key } = circuit;
    if (!this.keeps(circuit)) return;
    if (key !== undefined) this.store(key, circuit, this.expectKeys().isPinned(key));
    this.announce(circuit, from, to, reason);
  }

  onOwnTransition(circuit: Circuit, from: CircuitState, to: CircuitState): void {
    if (this.keeps(circuit)) this.application.observer?.onOwnTransition(this.name, circuit, from, to);
  }

  onSameState(circuit: Circuit): void {
    if (circuit.key !== undefined && this.keeps(circuit)) this.keyIndex.update(circuit);
  }

  onTraffic(circuit: Circuit): void {
    this.application.observer?.onTraffic(this.name, circuit);
  }

  private newCircuit(key: string): Circuit {
    const circuit = new Circuit(key, this.settings, this);
    circuit.setMode(this.unkeyed.mode);
    return circuit;
  }

  private store(key: string, circuit: Circuit, pinned: boolean): Circuit {
    const evicted = this.expectKeys().put(key, circuit, { pinned, open: circuit.isOpen });
    if (evicted) this.keyIndex.remove(evicted);
    this.keyIndex.update(circuit);
    return circuit;
  }

  /** A circuit that is being made, or was evicted or removed with calls in flight, is nobody's concern. */
  private keeps(circuit: Circuit): boolean {
    if (this.unkeyed.evicted) return false;
    return circuit.key === undefined || this.keyed?.get(circuit.key) === circuit;
  }

  private log({ key, slowStart }: Circuit, from: CircuitState, to: CircuitState, reason: string): void {
    const subject = key === undefined ? show(this.name) : `${show(this.name)}, key ${show(key)},`;
    const outlook = slowStart ? `. It admits a growing share of the calls for ${slowStart.duration} ms` : '';
    logger[to === 'open' ? 'warn' : 'log'](`Circuit ${subject} went from ${from} to ${to}: ${reason}${outlook}`);
  }

  private logLeftOut(count: number): void {
    const { open, halfOpen, closed } = this.countKeys();
    logger[open > 0 ? 'warn' : 'log'](
      `Circuit ${show(this.name)} left ${count} of its keys' changes of state out of the log. ` +
        `Its keys are now: ${open} open, ${halfOpen} half-open, ${closed} closed`,
    );
  }

  private announce(circuit: Circuit, from: CircuitState, to: CircuitState, reason: string): void {
    const { name } = this;
    const { key } = circuit;
    if (key === undefined || this.keyLines.allows()) this.log(circuit, from, to, reason);
    this.application.events.listeners?.next({
      type: 'state-change',
      name,
      ...(key !== undefined && { key }),
      from,
      to,
      reason,
    });
  }
}
