import { isDeepStrictEqual } from 'node:util';
import type { Call } from '../../call/call.js';
import { RecentLatency } from '../../call/time/fair-chance.js';
import { Timer } from '../../call/time/timer.js';
import type { CircuitState } from './circuit-breaker.events.js';
import { BUILT_IN_OPEN_PERIOD, type CircuitSettings } from './circuit-breaker.options.js';
import type { BreakerMode } from './circuit-breaker.registry.js';
import { NestedFailures } from './nested-failures.js';
import { BYPASS, PART_OF_PROBE, type Permit } from './permit.js';
import { Probe, type ProbedCircuit, type ProbeResult } from './probe.js';
import type { RemoteOpenState } from './remote-open-state.js';
import { SlowStart } from './slow-start.js';
import { TripRule, type CircuitCounts } from './trip-rule.js';

/** One unbroken run of open periods and failed probes. */
interface Outage {
  readonly openings: number;
  readonly lastPeriod: number;
  readonly error: unknown;
}

type Phase =
  | { readonly state: 'closed'; readonly permit: Permit; slowStart: SlowStart | undefined }
  | { readonly state: 'open'; readonly outage: Outage; readonly openedAt: number; readonly timer: Timer | undefined }
  | { readonly state: 'half-open'; readonly outage: Outage; readonly probes: Set<Probe>; passed: number };

export interface CircuitOwner {
  onTransition(circuit: Circuit, from: CircuitState, to: CircuitState, reason: string): void;
  /** The local state changed. Unlike `onTransition`, this is also called while a remote open state hides the change. */
  onOwnTransition(circuit: Circuit, from: CircuitState, to: CircuitState): void;
  /** The state is the same, but a slow start may have begun or ended. */
  onSameState(circuit: Circuit): void;
  onTraffic(circuit: Circuit): void;
}

/** The state machine of a breaker, or of one of its keys. */
export class Circuit implements ProbedCircuit {
  /** When the state last changed, by the wall clock. For display only. */
  changedAt: number = Date.now();
  /** Set by a call. The owner hears of no further call until it is cleared. */
  busy: boolean = false;
  evicted: boolean = false;
  /** Set once a timeout could end one of its calls. From then on, every call is timed. */
  latency: RecentLatency | undefined = undefined;
  readonly nestedFailures: NestedFailures = new NestedFailures();
  private shown: CircuitState = 'closed';
  /** Of the open period, as `catchUp` last found it. */
  private timeLeft: number | undefined = undefined;
  private remoteOpen: RemoteOpenState | undefined = undefined;
  private phase: Phase = this.closedPhase(0);
  private rule: TripRule;
  private currentMode: BreakerMode = 'auto';

  constructor(
    readonly key: string | undefined,
    public settings: CircuitSettings,
    private readonly owner: CircuitOwner,
  ) {
    this.rule = new TripRule(settings);
  }

  get state(): CircuitState {
    this.catchUp();
    return this.shown;
  }

  /** Unlike `state`, reading this causes no transition. */
  get isOpen(): boolean {
    return this.shown === 'open';
  }

  get isClosed(): boolean {
    return this.shown === 'closed';
  }

  get mode(): BreakerMode {
    return this.currentMode;
  }

  get admitsAll(): boolean {
    return this.currentMode === 'observe' || this.currentMode === 'disabled';
  }

  get countsSlowCalls(): boolean {
    return this.settings.slowCallRateThreshold !== Infinity;
  }

  /** The time left until a probe is allowed, while open and not by force. */
  get retryAfter(): number | undefined {
    const { activeRemoteOpen } = this;
    return activeRemoteOpen ? activeRemoteOpen.retryAfter : this.ownRetryAfter;
  }

  /** `retryAfter` for a call that has just been refused, without another reading of the clock. */
  get retryAfterRefusal(): number | undefined {
    return this.remoteOpen === undefined && this.phase.state === 'open' ? this.timeLeft : this.retryAfter;
  }

  /** Like `retryAfter`, but it ignores any remote open state. */
  get ownRetryAfter(): number | undefined {
    const { phase } = this;
    if (phase.state !== 'open' || !phase.timer) return undefined;
    return Math.max(0, Math.ceil(phase.openedAt + phase.outage.lastPeriod - performance.now()));
  }

  get counts(): CircuitCounts {
    return this.rule.counts();
  }

  /** The slow start that now limits calls, if any. It needs no timer: the first look after its end removes it. */
  get slowStart(): SlowStart | undefined {
    const { phase } = this;
    if (phase.state !== 'closed' || !this.isClosed) return undefined;
    if (phase.slowStart?.remaining === 0) phase.slowStart = undefined;
    return phase.slowStart;
  }

  /** Whether `admit` is sure to refuse now. A slow start is left out: it must decide only once for each call. */
  get refuses(): boolean {
    this.catchUp();
    const { phase, activeRemoteOpen } = this;
    if (activeRemoteOpen && !this.admitsAll) return activeRemoteOpen.refuses;
    if (phase.state === 'closed' || this.admitsAll) return false;
    return phase.state === 'open' || !(this.hasRoomForProbe(phase.probes) || Probe.isInside(phase.probes));
  }

  /** What `admit` would give, if it has nothing to decide and nobody to tell. */
  get routinePermit(): Permit | undefined {
    const { phase } = this;
    if (phase.state !== 'closed' || phase.slowStart || this.remoteOpen || !this.busy) return undefined;
    return this.currentMode === 'disabled' ? undefined : phase.permit;
  }

  /** Lets a call through, or refuses it with `undefined`. */
  admit(call: Call, probeTimeout: number): Permit | undefined {
    if (!this.busy) {
      this.busy = true;
      this.owner.onTraffic(this);
    }
    this.catchUp();
    const { phase, activeRemoteOpen } = this;
    if (activeRemoteOpen) return activeRemoteOpen.admit(probeTimeout) ?? (this.admitsAll ? BYPASS : undefined);
    if (phase.state === 'closed') {
      const slowStart = phase.slowStart && this.slowStart;
      if (slowStart) return slowStart.admit(call);
      return this.currentMode === 'disabled' ? BYPASS : phase.permit;
    }
    if (phase.state === 'half-open') {
      if (Probe.isInside(phase.probes)) return this.admitsAll ? BYPASS : PART_OF_PROBE;
      if (this.hasRoomForProbe(phase.probes)) return new Probe(this, phase.probes, probeTimeout);
    }
    return this.admitsAll ? BYPASS : undefined;
  }

  onProbeResult(result: ProbeResult): void {
    const { phase } = this;
    if (phase.state !== 'half-open') return;
    if (result.outcome === 'failed') this.open(result.reason, result.error, phase.outage);
    if (result.outcome === 'passed' && ++phase.passed >= this.settings.successThreshold) {
      this.recover(phase.passed === 1 ? 'a probe passed' : `${phase.passed} probes passed`);
    }
  }

  /** Whether setting this mode would close the circuit. */
  closesOn(mode: BreakerMode): boolean {
    return mode !== this.currentMode && (mode === 'disabled' || this.currentMode === 'forced-open');
  }

  setMode(mode: BreakerMode): void {
    if (mode === this.currentMode) return;
    const closes = this.closesOn(mode);
    this.currentMode = mode;
    const reason = `the mode was set to ${mode}`;
    if (mode === 'forced-open') {
      const outage = { openings: 0, lastPeriod: Infinity, error: undefined };
      this.enter({ state: 'open', outage, openedAt: performance.now(), timer: undefined }, reason);
    } else if (closes) {
      this.close(reason, { slowly: true });
    } else {
      this.retimeSlowStart(0);
      // Leaving `disabled` may bring a remote open state into effect.
      this.showState(reason);
    }
  }

  reset(): void {
    if (this.currentMode === 'forced-open') this.rule = new TripRule(this.settings);
    else this.close('it was reset', { slowly: false });
  }

  /** Closes the circuit because the dependency has answered its probes. */
  recover(reason: string): void {
    if (!this.isOverridden) this.close(reason, { slowly: true });
  }

  configure(settings: CircuitSettings): void {
    const periodChanged = !isDeepStrictEqual(settings.recoveryTimeout, this.settings.recoveryTimeout);
    this.settings = settings;
    this.rule.configure(settings);
    this.retimeSlowStart(settings.slowStart);
    if (periodChanged) this.remoteOpen?.onPeriodChanged();
    const { phase } = this;
    if (periodChanged && phase.state === 'open' && phase.timer) {
      const { openings, error } = phase.outage;
      this.open('it was reconfigured', error, { openings: openings - 1, lastPeriod: 0, error }, phase.openedAt);
    }
  }

  openPeriod(openings: number, error: unknown, lastPeriod: number): number {
    return this.settings.openPeriods(openings, error, lastPeriod) ?? BUILT_IN_OPEN_PERIOD;
  }

  setRemoteOpen(remoteOpen: RemoteOpenState | undefined, reason: string): void {
    this.remoteOpen = remoteOpen;
    this.showState(reason);
  }

  /** Tells the owner if the state that callers meet has changed. */
  showState(reason: string): void {
    const from = this.shown;
    this.shown = this.activeRemoteOpen?.state ?? this.phase.state;
    if (this.shown === from) return this.owner.onSameState(this);
    this.changedAt = Date.now();
    this.owner.onTransition(this, from, this.shown, reason);
  }

  /** Takes over what is left of an open period that began elsewhere. */
  openFor(remaining: number, reason: string): void {
    if (this.isOverridden) return;
    const outage = { openings: 1, lastPeriod: remaining, error: undefined };
    if (remaining > 0) this.stayOpen(outage, performance.now(), reason);
    else this.halfOpen(outage, reason);
  }

  /** The dependency was found well elsewhere: old failures are forgotten, and an open circuit probes at once. */
  onRemoteRecovery(reason: string): void {
    const { phase } = this;
    if (this.isOverridden) return;
    if (phase.state === 'closed') this.recover(reason);
    else this.halfOpen(phase.outage, reason);
  }

  evict(): void {
    this.evicted = true;
    this.dispose();
  }

  /** Stops the timers of the current state. */
  dispose(): void {
    const { phase } = this;
    if (phase.state === 'open') phase.timer?.cancel();
    if (phase.state === 'half-open') phase.probes.forEach((probe) => probe.dismiss());
  }

  private get isOverridden(): boolean {
    return this.currentMode === 'forced-open' || this.currentMode === 'disabled';
  }

  private get activeRemoteOpen(): RemoteOpenState | undefined {
    return this.remoteOpen === undefined || this.isOverridden ? undefined : this.remoteOpen;
  }

  private hasRoomForProbe(probes: ReadonlySet<Probe>): boolean {
    return probes.size < this.settings.halfOpenMaxCalls;
  }

  // The timer tells listeners on time, but a busy event loop can make it late.
  private catchUp(): void {
    if (this.phase.state !== 'open') return;
    this.timeLeft = this.ownRetryAfter;
    if (this.timeLeft === 0) this.halfOpen(this.phase.outage);
  }

  /** Changes the duration of a slow start that is under way. Zero ends it. */
  private retimeSlowStart(duration: number): void {
    const { slowStart } = this;
    if (slowStart) slowStart.duration = duration;
  }

  private closedPhase(slowStartDuration: number): Phase {
    const permit: Permit = {
      record: (failure, slow, now) => {
        if (this.phase !== phase) return;
        const reason = this.rule.record(failure !== undefined, slow, now);
        if (reason) this.open(reason, failure?.error);
      },
      release: () => {},
      allowsRetry: () => this.shown === 'closed' || this.admitsAll,
    };
    const slowStart = slowStartDuration > 0 ? new SlowStart(slowStartDuration, permit) : undefined;
    const phase: Phase = { state: 'closed', permit, slowStart };
    return phase;
  }

  private close(reason: string, { slowly }: { slowly: boolean }): void {
    this.rule = new TripRule(this.settings);
    this.enter(this.closedPhase(slowly && !this.admitsAll ? this.settings.slowStart : 0), reason);
  }

  private open(reason: string, error: unknown, earlier?: Outage, openedAt: number = performance.now()): void {
    const openings = (earlier?.openings ?? 0) + 1;
    const lastPeriod = this.openPeriod(openings, error, earlier?.lastPeriod ?? 0);
    this.stayOpen({ openings, lastPeriod, error }, openedAt, reason);
  }

  private stayOpen(outage: Outage, openedAt: number, reason: string): void {
    const remaining = Math.max(0, openedAt + outage.lastPeriod - performance.now());
    const timer = new Timer(remaining, () => this.halfOpen(outage), { keepAlive: false });
    this.enter({ state: 'open', outage, openedAt, timer }, reason);
  }

  private halfOpen(outage: Outage, reason: string = 'the open period ended'): void {
    this.enter({ state: 'half-open', outage, probes: new Set(), passed: 0 }, reason);
  }

  private enter(phase: Phase, reason: string): void {
    const from = this.phase.state;
    this.dispose();
    this.phase = phase;
    if (phase.state !== from) this.owner.onOwnTransition(this, from, phase.state);
    this.showState(reason);
  }
}
