import { Timer } from '../../call/time/timer.js';
import type { Waiter } from '../../call/wait-queue.js';
import { AdaptiveLimit, type LimitOwner } from './adaptive/adaptive-limit.js';
import { BulkheadQueue, type WaitingCall } from './bulkhead-queue.js';
import type { BulkheadLimits } from './bulkhead.options.js';
import { HIGH, LOW, NORMAL, Reserves, type Rank } from './priority.js';

const STALL_CHECK_MS = 1000;
const HIGH_OVERSHOOT = 2;

export interface PartitionOwner {
  readonly limits: BulkheadLimits;
  onIdle(partition: BulkheadPartition): void;
  onLimitChange(partition: BulkheadPartition, limit: number, previous: number): void;
}

/** The slots and the queue of a bulkhead, or of one of its keys. */
export class BulkheadPartition implements LimitOwner {
  active: number = 0;
  adaptive: AdaptiveLimit | undefined = undefined;
  /** Made when the first call waits. */
  waiters: BulkheadQueue | undefined = undefined;
  /** Made for the first call whose priority is not normal. */
  private reserves: Reserves | undefined = undefined;
  /** One for each slot that is held by work whose call has ended. */
  private reclaims: Set<Timer> | undefined = undefined;
  private stallCheck: Timer | undefined = undefined;

  constructor(
    private readonly owner: PartitionOwner,
    readonly key: string | undefined,
  ) {
    this.configure();
  }

  get limits(): BulkheadLimits {
    return this.owner.limits;
  }

  get limit(): number {
    return this.adaptive?.value ?? this.limits.maxConcurrent;
  }

  get queued(): number {
    return this.waiters?.size ?? 0;
  }

  /** Whether it knows something that its next calls need. */
  get hasLearned(): boolean {
    return this.adaptive !== undefined || this.reserves !== undefined;
  }

  /** A free slot goes to the queue at once, so a newcomer that finds one passes nobody. */
  tryEnter(rank: Rank): boolean {
    // A queue keeps the order of priorities by itself.
    if (rank !== NORMAL && this.limits.maxQueue === 0) this.reserves ??= new Reserves();
    // This may raise the limit.
    if (this.adaptive && !this.hasRoom(rank)) this.adaptive.onFull(performance.now(), this.active);
    const admitted = this.hasRoom(rank);
    if (admitted) this.active++;
    this.reserves?.note(rank, admitted, this.limit, this.limit - this.active);
    return admitted;
  }

  /** For work that is optional. It takes no reserved slot, and is no reason to raise an adaptive limit. */
  tryEnterSpare(): boolean {
    if (!this.hasRoom(LOW)) return false;
    this.active++;
    return true;
  }

  /** A waiter that is served holds a slot. `undefined` when the queue is full. */
  queue(call: WaitingCall, rank: Rank): Waiter<WaitingCall> | undefined {
    const { maxQueue } = this.limits;
    if (maxQueue === 0) return undefined;
    // Nothing else may be left to keep the process alive for this waiter.
    if (this.queued === 0) this.reclaims?.forEach((timer) => timer.keepAlive());
    this.watchForStall();
    return (this.waiters ??= new BulkheadQueue()).join(call, rank, maxQueue);
  }

  leave(): void {
    this.active--;
    this.serveWaiters();
    if (this.active > 0) return;
    this.stallCheck?.cancel();
    this.stallCheck = undefined;
    this.owner.onIdle(this);
  }

  /** Calls `release` at `reclaimAfter`, or when the returned function is called, whichever comes first. */
  reclaimLater(release: () => void): () => void {
    const reclaims = (this.reclaims ??= new Set());
    const reclaim = (): void => {
      timer.cancel();
      if (reclaims.delete(timer)) release();
    };
    const timer = new Timer(this.limits.reclaimAfter, reclaim, { keepAlive: this.queued > 0 });
    reclaims.add(timer);
    return reclaim;
  }

  /** Applies the owner's limits. */
  configure(): void {
    this.adaptive = this.limits.adaptive ? (this.adaptive ?? new AdaptiveLimit(this)) : undefined;
    if (this.limits.maxQueue > 0) this.reserves = undefined;
    this.serveWaiters();
  }

  onLimitChange(limit: number, previous: number): void {
    this.serveWaiters();
    this.owner.onLimitChange(this, limit, previous);
  }

  hasRoom(rank: Rank): boolean {
    const { limit, active, reserves } = this;
    // An adaptive limit is an estimate, and not a hard bound. Going over it wastes less than a reserve does.
    if (rank === HIGH && reserves) return active < Math.min(limit * HIGH_OVERSHOOT, this.limits.maxConcurrent);
    return active < limit - (reserves?.above(rank, limit) ?? 0);
  }

  /** Calls that never end may hold every slot of a lowered limit, and no new call may come to notice that. */
  private watchForStall(): void {
    if (!this.adaptive || this.stallCheck) return;
    const check = (): void => {
      this.stallCheck = undefined;
      if (this.queued === 0) return;
      this.adaptive?.onFull(performance.now(), this.active);
      this.watchForStall();
    };
    this.stallCheck = new Timer(STALL_CHECK_MS, check, { keepAlive: false });
  }

  private serveWaiters(): void {
    while (this.waiters && this.active < this.limit) {
      const waiter = this.waiters.next();
      if (!waiter) return;
      this.active++;
      waiter.serve();
    }
  }
}
