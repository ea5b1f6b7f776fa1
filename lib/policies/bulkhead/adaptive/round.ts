/** Added to every latency, so that scheduling noise in a very fast call does not look like a queue. */
const NOISE_MS = 1;
/** A round does not wait for its slowest attempts. They count with the age that they have reached. */
const UNANSWERED_SHARE = 0.1;
const ENOUGH_DROPS = 10;
/** When more of the sample is cut short than this, the answers that remain are mostly the fast ones. */
const CUT_SHORT_SHARE = 0.2;
/** What is slow, if there is no answer to compare with. */
const SLOW_MS = 5000;

/** Latencies are compared as logarithms: a difference is then a ratio, and one very slow answer has little weight. */
function logOf(ms: number): number {
  return Math.log(ms + NOISE_MS);
}

export interface Attempt {
  readonly round: Round;
  readonly startedAt: number;
  /** The slots in use when it started. */
  readonly load: number;
  readonly inSample: boolean;
}

/**
 * The attempts that start under one limit. Its sample is the first attempts to start, and not the first to end, since
 * those are the fast ones.
 */
export class Round {
  size: number = 0;
  /** Attempts of the sample that ended in a timeout, a 429 or a 503. */
  drops: number = 0;
  /** Attempts of the sample that ended before their latency was known. */
  cutShort: number = 0;
  /** Whether a call found no free slot. */
  saturated: boolean = false;
  isSampleFull: boolean = false;
  private firstAt: number | undefined = undefined;
  private loadSum = 0;
  private pending = 0;
  private pendingStartSum = 0;
  private answers = 0;
  private sum = 0;
  private squareSum = 0;

  constructor(
    private readonly minSize: number,
    private readonly minDurationMs: number,
  ) {}

  /** The number of latencies that are known, at least as a lower bound. */
  get count(): number {
    return this.answers + this.pending;
  }

  /** The mean number of slots in use when an attempt of the sample started. */
  get load(): number {
    return this.loadSum / this.size;
  }

  get dropShare(): number {
    return this.drops / (this.size - this.pending) || 0;
  }

  /** Whether the first results are so bad that the rest cannot matter. */
  get isAllDrops(): boolean {
    return this.drops >= ENOUGH_DROPS && this.dropShare === 1;
  }

  get mayLookTooFast(): boolean {
    return this.cutShort > this.size * CUT_SHORT_SHARE;
  }

  get variance(): number {
    const { answers, sum, squareSum } = this;
    return answers < 2 ? 0 : Math.max(0, squareSum - (sum * sum) / answers) / (answers - 1);
  }

  isComplete(now: number): boolean {
    return this.isSampleFull && this.isAnswered(now);
  }

  /** Whether the attempts so far need no more waiting for. */
  isAnswered(now: number): boolean {
    const { pending } = this;
    if (pending > this.size * UNANSWERED_SHARE) return false;
    // An attempt that is merely young would count as a fast one.
    const slow = this.answers > 0 ? this.sum / this.answers + Math.sqrt(this.variance) : logOf(SLOW_MS);
    return pending === 0 || this.pendingLatency(now) >= slow;
  }

  /** The mean logarithm of the latency. It is a lower bound until the round is complete, and NaN without a latency. */
  latency(now: number): number {
    return (this.sum + (this.pending && this.pending * this.pendingLatency(now))) / this.count;
  }

  start(now: number, load: number): Attempt {
    const attempt = { round: this, startedAt: now, load, inSample: !this.isSampleFull };
    if (this.isSampleFull) return attempt;
    this.firstAt ??= now;
    this.loadSum += load;
    this.pending++;
    this.pendingStartSum += now;
    this.isSampleFull = ++this.size >= this.minSize && now - this.firstAt >= this.minDurationMs;
    return attempt;
  }

  /** `ms` is `undefined` if the attempt says nothing about latency. */
  end({ startedAt, inSample }: Attempt, ms: number | undefined, dropped: boolean): void {
    if (!inSample) return;
    if (dropped) this.drops++;
    this.pending--;
    this.pendingStartSum -= startedAt;
    if (ms === undefined) return;
    const latency = logOf(ms);
    this.answers++;
    this.sum += latency;
    this.squareSum += latency * latency;
  }

  private pendingLatency(now: number): number {
    return logOf(Math.max(0, now - this.pendingStartSum / this.pending));
  }
}
