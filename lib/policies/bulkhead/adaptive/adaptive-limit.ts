import { Baseline } from './baseline.js';
import { DropRate } from './drop-rate.js';
import { ExperimentSchedule } from './experiment-schedule.js';
import { Experiment, type Finding, type ExperimentReason } from './experiment.js';
import { Round, type Attempt } from './round.js';

/** A part of each correction is left out, since a round's latency has an error. */
const GAIN = 0.7;
/** Latency must double before a call is refused for it. */
const ALARM_EXCESS = Math.log(2);
/** A shorter rise may be a garbage collection. */
const ALARM_MS = 50;
/** Fewer calls than this are never refused for their latency, unless the limit is already lower. */
const MIN_ALARM_LOAD = 12;
/** The factor by which the limit grows in a round. It is squared after each round that has no queue. */
const GROWTH = { afterDrops: 1.02, usual: 1.2, fastest: 3 };
/** Long enough for the experiments of replicas to overlap, though their clocks differ a little. */
const SHARED_EXPERIMENT_MS = 150;
/** The time that the dependency gets to work off a queue. Meanwhile the limit lets few calls through. */
const DRAIN_MS = 20_000;
/** The bounds on how long the limit may keep every call out. */
const PATIENCE_MS = { least: 5000, most: 60_000 };
/** This many answers in a row may mean that an outage has ended. */
const ANSWERS_AFTER_OUTAGE = 3;

/** A `rejection` is an error that is no failure, such as a 404. */
export type AttemptResult = 'answer' | 'rejection' | 'drop' | 'timeout' | 'cancelled' | 'error';

interface LimitRange {
  readonly minConcurrent: number;
  readonly maxConcurrent: number;
}

export interface LimitOwner {
  readonly limits: LimitRange;
  readonly queued: number;
  onLimitChange(limit: number, previous: number): void;
}

/** A round looked overloaded. The next one is measured before any call is refused. */
interface Suspicion {
  readonly since: number;
  readonly cause: Round;
}

/**
 * Finds how many calls at once a dependency can take. docs/architecture.md explains the design. It has no timer: each
 * attempt and each refusal moves it on. `active` is always the number of slots in use.
 */
export class AdaptiveLimit {
  private baseline = new Baseline();
  private drops = new DropRate();
  private readonly schedule = new ExperimentSchedule();
  private limit = Infinity;
  private growth = GROWTH.usual;
  private round = new Round(this.baseline.sampleSize, 0);
  private roundBeganAt = 0;
  /** The last complete round. */
  private last: Round | undefined = undefined;
  private suspicion: Suspicion | undefined = undefined;
  private experiment: Experiment | undefined = undefined;
  /** Cuts have not lowered the latency, so the limit stays as it is until the replicas experiment together. */
  private holding = false;
  /** The logarithm of the cuts since latency was last on target. */
  private vainCuts = 0;
  private usualLoad = Infinity;
  /** The limit to try once, if the drops that have cut the limit stop. */
  private limitAfterOutage: number | undefined = undefined;
  /** Set from that try until a round has had no overload. Drops that come back in between are no outage. */
  private hasTriedOutage = false;
  private lastStartAt = 0;
  private lastSampledAt = 0;
  private lastAnswerAt = -Infinity;
  private lastAnswerMs = 0;
  private lastDurationMs = 0;

  constructor(private readonly owner: LimitOwner) {}

  get value(): number {
    return this.clamp(Math.round(this.limit));
  }

  /** Whether the limit is below its ceiling. */
  get isLimiting(): boolean {
    return this.limit < Infinity;
  }

  onStart(now: number, active: number): Attempt {
    if (this.isStale(now)) this.reopen(now);
    else if (this.isRoundStuck) this.begin(this.limit, now);
    this.lastStartAt = now;
    this.round.saturated ||= this.owner.queued > 0;
    this.drops.countAttempt();
    const attempt = this.round.start(now, active);
    if (attempt.inSample) this.lastSampledAt = now;
    this.update(now, active);
    return attempt;
  }

  /** A call found no free slot. */
  onFull(now: number, active: number): void {
    this.round.saturated = true;
    if (!this.isStale(now)) return this.update(now, active);
    // The dependency answers, but long streams hold the slots. A lower load cannot be tried, so its latency is accepted.
    if (this.lastAnswerAt > this.lastStartAt) this.baseline = new Baseline();
    this.reopen(now);
  }

  /** The attempt has its answer or first item, or has ended without one. */
  onResult(attempt: Attempt, result: AttemptResult, now: number, active: number): void {
    const ms = now - attempt.startedAt;
    const dropped = result === 'drop' || result === 'timeout';
    // Bad input is often rejected before any work is done.
    const isAnswer = result === 'answer' || (result === 'rejection' && ms >= this.baseline.ms / 2);
    // A cancelled attempt would have taken at least this long.
    const hasLatency = isAnswer || result === 'timeout' || (result === 'cancelled' && ms > this.baseline.ms);
    attempt.round.end(attempt, hasLatency ? ms : undefined, dropped);
    if (result === 'cancelled' && attempt.inSample) attempt.round.cutShort++;
    if (dropped) this.drops.countDrop(attempt.startedAt, now);
    if (isAnswer) {
      this.drops.countAnswer(attempt.startedAt);
      this.lastAnswerAt = now;
      this.lastAnswerMs = ms;
    }
    this.update(now, active);
  }

  /** The attempt has ended. For a stream, that is later than its result. */
  onEnd({ startedAt }: Attempt, now: number): void {
    this.lastDurationMs = Math.max(now - startedAt, this.lastDurationMs * 0.9);
  }

  /** Whether an attempt timed out in a queue that formed before the limit was cut. */
  explainsTimeout({ load, startedAt }: Attempt, now: number): boolean {
    const ms = now - startedAt;
    const silentMs = now - this.lastAnswerAt;
    if (load > 1.5 * this.value && silentMs < ms / 2) return true;
    // In a queue, answers get slower until they come too late. A dependency that hangs stops without such a warning.
    return this.isLimiting && this.lastAnswerMs > ms / 2 && silentMs < DRAIN_MS;
  }

  /** Whether the dependency answers, and the limit can still go lower. A 429 or 503 is then part of finding the limit. */
  isSearching(now: number): boolean {
    const isAnswering = now - this.lastAnswerAt <= 2 * this.lastAnswerMs;
    return isAnswering && this.isLimiting && this.value > this.owner.limits.minConcurrent;
  }

  /** The latency to aim for over the baseline, as a logarithm. */
  private get target(): number {
    return Math.log(toleranceAt(this.clamp(this.limit)));
  }

  private update(now: number, active: number): void {
    const { round, experiment, suspicion } = this;
    if (experiment) {
      if (this.limitAfterOutage && experiment.steps > 0 && this.drops.answersSinceDrop >= ANSWERS_AFTER_OUTAGE)
        this.undoCuts(this.limitAfterOutage, now);
      else if (round.isComplete(now) || round.isAllDrops)
        this.apply(experiment, experiment.judge(round, now, this.value, this.value <= this.clamp(0)), now);
    } else if (this.drops.isHigh) this.cutForDrops(now, active);
    else if (suspicion) this.checkSuspicion(suspicion, now, active);
    else if (!this.holding && this.isSuspect(now, active)) this.suspect(now, active);
    else if (this.isExperimentDue(now)) this.experimentTogether(now);
    else if (round.isComplete(now)) this.adjust(now);
  }

  private isAlarming(round: Round, now: number, active: number): boolean {
    if (!round.saturated && active < MIN_ALARM_LOAD) return false;
    const excess = round.latency(now) - this.baseline.latency;
    return (
      excess > ALARM_EXCESS && excess > Math.max(ALARM_EXCESS, this.target + 0.3) + 0.75 * this.baseline.margin(round)
    );
  }

  private isSuspect(now: number, active: number): boolean {
    const { round } = this;
    // The sample may be from before the trouble began. Calls that pile up show the trouble sooner.
    const pilesUp = round.isSampleFull && this.baseline.ms > 0 && active > 1.5 * round.load + MIN_ALARM_LOAD;
    return pilesUp || this.isAlarming(round, now, active);
  }

  private suspect(now: number, active: number): void {
    this.suspicion = { since: now, cause: this.round };
    this.round = new Round(Math.min(this.baseline.sampleSize, Math.max(active / 2, 10)), ALARM_MS);
  }

  private checkSuspicion({ since, cause }: Suspicion, now: number, active: number): void {
    const { round } = this;
    if (now - since < ALARM_MS || !(round.isSampleFull || round.saturated)) return;
    if (this.isAlarming(round, now, active) || (!cause.isAnswered(now) && this.isAlarming(cause, now, active))) {
      const limit = Math.min(Math.min(this.value, active) / 3, Math.max(this.usualLoad, 4));
      this.startExperiment(this.isLimiting ? 'overload' : 'alarm', round.count >= 5 ? round : cause, limit, now);
    } else if (round.isComplete(now)) this.adjust(now);
  }

  private cutForDrops(now: number, active: number): void {
    const { drops, round } = this;
    const load = Math.min(this.value, Math.max(active, round.load || 0));
    // Drops begin at a sharp edge. If that edge is known, a small step back is enough.
    const isAtEdge = drops.followsLoad && this.growth > GROWTH.afterDrops;
    drops.restart(now);
    this.growth = GROWTH.afterDrops;
    // An attempt that times out holds its slot for long, so the load is then far above the capacity.
    const isSlow = round.latency(now) > this.baseline.latency + Math.log(1.5);
    if (isAtEdge && !isSlow) return this.begin(load * 0.9, now);
    this.startExperiment('drops', round, load * (isSlow ? 0.2 : 0.6), now);
    if (!isSlow && !this.hasTriedOutage) this.limitAfterOutage = 2 * load;
  }

  /**
   * Drops that stop after several cuts may have been a short outage. To climb back takes many rounds, which for a slow
   * dependency is minutes. A wrong guess costs only a few more drops.
   */
  private undoCuts(limit: number, now: number): void {
    this.experiment = this.last = undefined;
    this.hasTriedOutage = true;
    this.drops.restart(now);
    this.growth = GROWTH.fastest;
    this.begin(limit, now);
  }

  private isExperimentDue(now: number): boolean {
    const { last, round, holding, drops } = this;
    if (!last || !(last.saturated || round.saturated)) return false;
    const latency = last.latency(now);
    const isOverloaded = latency - this.baseline.latency > this.target / 3 || (this.isLimiting && drops.usual > 0.05);
    return isOverloaded && this.schedule.takeTurn(Math.max(SHARED_EXPERIMENT_MS / 2, Math.exp(latency)), holding);
  }

  private experimentTogether(now: number): void {
    this.startExperiment(this.holding ? 'recheck' : 'routine', this.last!, this.value / 2, now);
  }

  private startExperiment(reason: ExperimentReason, before: Round, limit: number, now: number): void {
    const known = reason === 'routine' ? this.value / Math.exp(this.target) : 0;
    this.experiment = new Experiment(reason, before, this.baseline, this.drops, known);
    this.limitAfterOutage = undefined;
    this.holding = false;
    this.vainCuts = 0;
    this.begin(limit, now, reason === 'routine' || reason === 'recheck' ? SHARED_EXPERIMENT_MS : 0);
  }

  private apply({ reason, steps }: Experiment, finding: Finding, now: number): void {
    if (finding.kind === 'go-lower') return this.begin(this.clamp(this.limit) * finding.factor, now);
    this.experiment = undefined;
    this.drops.restart(now);
    this.last = finding.kind === 'unclear' ? this.round : undefined;
    switch (finding.kind) {
      case 'capacity':
        return this.begin(finding.concurrency * toleranceAt(finding.concurrency), now);
      case 'drops-ended':
        // After many cuts, the edge may be far above.
        if (steps > 2) this.growth = GROWTH.usual;
        return this.begin(this.value * 1.4, now);
      case 'not-load':
        this.growth = GROWTH.fastest;
        return this.begin(reason === 'recheck' ? this.limit * 4 : Infinity, now);
      case 'unclear':
        this.holding = true;
        return this.begin(this.limit, now);
    }
  }

  /** Ends a complete round outside an experiment. */
  private adjust(now: number): void {
    const { round, baseline, target } = this;
    if (round.count === 0) return this.begin(this.limit, now);
    const excess = round.latency(now) - baseline.latency || 0;
    if (excess < target && this.last) this.usualLoad = round.load;
    this.last = round;
    baseline.noteVariance(round);
    const margin = baseline.margin(round);
    // Otherwise impatient callers could lower the baseline, until the usual latency looks like overload.
    if (excess >= 0 || !round.mayLookTooFast) {
      if (excess < -margin) baseline.learn(round, now, 0.5);
      else if (baseline.ms === 0 || (excess < margin && !round.saturated)) baseline.learn(round, now);
    }
    if (!round.saturated && round.drops === 0) this.hasTriedOutage = false;

    if (round.saturated) this.schedule.noteRound(Math.max(now - this.roundBeganAt, 3 * baseline.ms));
    this.vainCuts = round.saturated && excess > target ? this.vainCuts + (excess - target) * GAIN : 0;
    this.holding = this.holding ? excess > target / 3 : this.vainCuts > 0.5;
    this.begin(this.holding ? this.limit : this.nextLimit(excess), now);
  }

  private nextLimit(excess: number): number {
    const { round, target, limit } = this;
    if (!round.saturated && (!this.isLimiting || limit > 4 * round.load + MIN_ALARM_LOAD)) return Infinity;
    const hasQueue = excess > target / 3;
    this.growth = Math.min(this.growth ** 2, round.saturated && !hasQueue ? GROWTH.fastest : GROWTH.usual);
    // In a queue, latency is proportional to the load.
    const wanted = round.saturated && !hasQueue ? Infinity : Math.exp((target - excess) * GAIN);
    return this.clamp(limit) * Math.min(wanted, this.growth);
  }

  private get patienceMs(): number {
    return Math.min(Math.max(4 * this.lastDurationMs, PATIENCE_MS.least), PATIENCE_MS.most);
  }

  /** The round still waits for its sample, though an attempt that started much later has answered. */
  private get isRoundStuck(): boolean {
    return this.round.isSampleFull && this.lastAnswerAt - this.lastAnswerMs - this.lastSampledAt > this.patienceMs;
  }

  /** No attempt has started for long. The limit is out of date, or calls that never end hold all of its slots. */
  private isStale(now: number): boolean {
    return this.isLimiting && now - this.lastStartAt > this.patienceMs;
  }

  private reopen(now: number): void {
    this.experiment = this.last = undefined;
    this.holding = false;
    this.drops = new DropRate();
    this.begin(Infinity, now);
  }

  private begin(limit: number, now: number, minMs: number = 0): void {
    const { baseline, experiment } = this;
    const previous = this.value;
    this.limit = limit < this.owner.limits.maxConcurrent ? this.clamp(limit) : Infinity;
    this.suspicion = undefined;
    this.roundBeganAt = now;
    const size = experiment?.sampleSize(limit) ?? Math.min(baseline.sampleSize, Math.max(5 * limit, 15));
    this.round = new Round(size, Math.max(minMs, baseline.ms / 2));
    if (this.value !== previous) this.owner.onLimitChange(this.value, previous);
  }

  private clamp(limit: number): number {
    const { minConcurrent, maxConcurrent } = this.owner.limits;
    return Math.max(minConcurrent, Math.min(limit, maxConcurrent));
  }
}

/**
 * Under overload, latency is kept at this multiple of the baseline, since a short queue keeps the dependency busy. It is
 * higher for a small limit, so a replica with few slots gains on the others.
 */
function toleranceAt(limit: number): number {
  return 1.3 * (1 + 0.5 / Math.sqrt(limit));
}
