import type { Call } from '../../call/call.js';
import { Failure } from '../../call/failure.js';
import { FastStep, type FastCall, type FastPath } from '../../call/fast-path.js';
import type { CallSite, Interceptor, Sink } from '../../call/interceptor.js';
import type { KeySelector } from '../../call/key.js';
import { CancellableDelay } from '../../call/time/cancellable-delay.js';
import { Deadline, Deadlines, InCurrentContext, type Expiring } from '../../call/time/deadlines.js';
import type { Waiter } from '../../call/wait-queue.js';
import { AdmittedCall, type Borrower } from './admitted-call.js';
import type { BulkheadPartition } from './bulkhead-partition.js';
import type { WaitingCall } from './bulkhead-queue.js';
import type { BulkheadState } from './bulkhead-state.js';
import { BulkheadFullError, type BulkheadRefusal } from './bulkhead.error.js';
import { CallDurations, type CallDuration } from './call-duration.js';
import { NORMAL, type Rank, type RankSelector } from './priority.js';

export class BulkheadInterceptor implements Interceptor {
  readonly fastPath: FastPath | undefined;
  readonly queueDeadlines: Deadlines | undefined;
  /** Each method has its own, since the methods of one bulkhead may differ. */
  private readonly durations: CallDurations | undefined;

  constructor(
    private readonly site: CallSite,
    private readonly state: BulkheadState,
    private readonly selectKey: KeySelector | undefined,
    private readonly selectRank: RankSelector | undefined,
    readonly next: Interceptor,
  ) {
    const { queueTimeout, maxQueue } = state.limits;
    this.queueDeadlines = queueTimeout === undefined ? undefined : new Deadlines(queueTimeout);
    this.durations = maxQueue > 0 ? new CallDurations() : undefined;
    if (!selectKey && !selectRank && !this.durations) {
      this.fastPath = next.fastPath && new FastBulkhead(next.fastPath, state.of(undefined)!);
    }
  }

  run(call: Call, sink: Sink): void {
    const key = this.selectKey?.(call);
    if (key instanceof Failure) return sink.fail(key);
    const rank = this.selectRank?.(call) ?? NORMAL;
    if (rank instanceof Failure) return sink.fail(rank);

    const { durations } = this;
    const partition = this.state.of(key);
    const parent = partition && AdmittedCall.around(call, partition);
    const lender = parent?.tryLend() ? parent : undefined;
    if (partition && (lender || partition.tryEnter(rank))) {
      const admitted = new AdmittedCall(sink, call, partition, durations);
      return this.next.run(call, admitted.admit(lender, durations && call.now()));
    }

    const doomed = this.next.refusal?.(call);
    if (doomed || !partition || !durations) return sink.fail(doomed ?? this.refuse());
    new QueuedCall(sink, call, partition, durations, this, parent).wait(rank);
  }

  refuse(reason: BulkheadRefusal = 'full'): Failure {
    const { name: policy, method } = this.site;
    return Failure.lazy('refusal', () => new BulkheadFullError({ policy, method, reason }));
  }
}

class FastBulkhead extends FastStep {
  constructor(
    next: FastPath,
    private readonly partition: BulkheadPartition,
  ) {
    super(next);
  }

  override tryEnter(call: FastCall): boolean {
    return this.partition.hasRoom(NORMAL) && this.next.tryEnter(call) && this.partition.tryEnter(NORMAL);
  }

  override succeed(call: FastCall, now: number | undefined): void {
    this.next.succeed(call, now);
    this.partition.leave();
  }

  resume(call: Call, sink: Sink, started: FastCall): void {
    const admitted = new AdmittedCall(sink, call, this.partition, undefined);
    this.next.resume(call, admitted.admit(undefined, undefined), started);
  }
}

class QueuedCall extends AdmittedCall implements Expiring, WaitingCall, Borrower {
  declare readonly durations: CallDurations;
  refusedFor: 'deadline' | undefined = undefined;
  private waiter: Waiter<WaitingCall> | undefined = undefined;
  private deadline: Deadline | undefined = undefined;
  private leaveQueue: (() => void) | undefined = undefined;

  constructor(
    above: Sink,
    call: Call,
    partition: BulkheadPartition,
    durations: CallDurations,
    private readonly policy: BulkheadInterceptor,
    private readonly parent: AdmittedCall | undefined,
  ) {
    super(above, call, partition, durations);
  }

  get dueAt(): number {
    return Math.min(this.call.deadline ?? Infinity, this.call.inheritedDeadline);
  }

  get duration(): CallDuration {
    return this.dueAt === this.call.deadline ? this.durations.toEnd : this.durations.toAnswer;
  }

  wait(rank: Rank): void {
    const { call, policy, parent } = this;
    const waiter = (this.waiter = this.partition.queue(this, rank));
    if (!waiter) return this.fail(policy.refuse());
    this.leaveQueue = call.enterQueue();
    policy.queueDeadlines?.add((this.deadline = new Deadline(new InCurrentContext(this))));
    if (parent) (parent.borrowers ??= new Set()).add(this);
    CancellableDelay.until(this, waiter.turn, () => {
      this.endWait();
      if (waiter.served) policy.next.run(call, this.admit(this.lender, performance.now()));
      else this.fail(policy.refuse(this.refusedFor));
    });
  }

  borrow(): boolean {
    if (!this.waiter?.waiters) return false;
    this.lender = this.parent;
    this.waiter.serve();
    return true;
  }

  expire(): void {
    this.cancel(this.policy.refuse());
  }

  protected override leave(): void {
    this.endWait();
    if (this.waiter?.served) super.leave();
    else this.waiter?.leave();
  }

  private endWait(): void {
    this.deadline?.clear();
    this.leaveQueue?.();
    this.parent?.borrowers?.delete(this);
  }
}
