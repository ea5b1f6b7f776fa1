import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { Call } from '../../call/call.js';
import type { Failure } from '../../call/failure.js';
import type { Interceptor } from '../../call/interceptor.js';
import { replaceSignals } from '../../call/plain-signals.js';

/** Past this, a new caller starts a new execution, which a bulkhead can refuse. */
const MAX_CALLERS = 100_000;

/** An item of a stream. The items form a list, so those that no caller can reach any more are collected. */
export interface ItemNode {
  /** Counts from 1. The node before the first item has 0. */
  readonly position: number;
  readonly value: unknown;
  next: ItemNode | undefined;
}

export interface Participant {
  /** There is a new item, or the execution has ended, or it has entered or left a queue. */
  update(): void;
}

// Not `CallContext`, since a deadlock must also be found while that is off.
const enclosing = new AsyncLocalStorage<SharedCall>();
let underWay = 0;

/** The rest of the chain as a call of its own, which no single caller can cancel. */
export class SharedCall extends Call {
  readonly createdAt: number = performance.now();
  /** The node before the first item. `undefined` once no caller can join. */
  head: ItemNode | undefined;
  tail: ItemNode = { position: 0, value: undefined, next: undefined };
  ending: { readonly value?: unknown; readonly failure?: Failure } | undefined = undefined;
  /** How many of our queues it waits in. */
  queues: number = 0;
  private readonly callers = new Set<Participant>();
  /** The callers that are themselves part of a shared execution, with that execution. */
  private readonly nestedCallers = new Map<Participant, SharedCall>();
  private scope: AsyncResource | undefined = undefined;
  private itemRequested = true;
  private lastCaller: Call | undefined = undefined;
  /** Stands for the signals among the arguments. */
  private controller: AbortController | undefined = undefined;
  override readonly args: readonly unknown[];

  constructor(
    private readonly first: Call,
    private readonly maxReplay: number,
    private readonly onClosed: () => void,
  ) {
    super(first.operation, first.instance, first.args);
    this.args = replaceSignals(first, () => (this.controller ??= new AbortController()).signal);
    this.head = this.tail;
    this.measure();
  }

  get streams(): boolean {
    return this.first.streams;
  }

  override get wantsValue(): boolean {
    return this.first.wantsValue;
  }

  override get unwrapsPromises(): boolean {
    return this.first.unwrapsPromises;
  }

  override get left(): boolean {
    return this.lastCaller?.left ?? false;
  }

  override get withdrawn(): boolean {
    return this.lastCaller?.withdrawn ?? false;
  }

  /** Whether this execution waits, however indirectly, for the code that is now running. Joining it would deadlock. */
  waitsForCurrentCode(): boolean {
    const current = enclosing.getStore();
    if (!current) return false;
    const waiting = new Set([current]);
    for (const shared of waiting) shared.nestedCallers.forEach((outer) => waiting.add(outer));
    return waiting.has(this);
  }

  run(chain: Interceptor): void {
    underWay++;
    enclosing.run(this, () => {
      this.scope = new AsyncResource('ResilienceSharedCall');
      chain.run(this, this);
    });
  }

  join(caller: Participant): void {
    const outer = enclosing.getStore();
    if (outer) this.nestedCallers.set(caller, outer);
    if (this.callers.add(caller).size >= MAX_CALLERS) this.close();
  }

  /** If it was the last caller, the work is cancelled for its `reason`, which also says whether the breaker counts it. */
  leave(caller: Participant, call: Call, reason: Failure | undefined): void {
    this.callers.delete(caller);
    this.nestedCallers.delete(caller);
    if (!reason || this.ending || this.callers.size > 0) return;
    this.lastCaller = call;
    this.close();
    this.scope?.runInAsyncScope(() => {
      // The policies below tell the caller's cancellation from a timeout of this method.
      if (reason === call.cancellation) this.cancel(reason);
      else this.below?.cancel(reason);
      this.controller?.abort(reason.error);
    });
  }

  /** Lets no more callers join. */
  close(): void {
    if (!this.head) return;
    this.head = undefined;
    this.onClosed();
  }

  requestItem(): void {
    if (this.itemRequested || this.ending) return;
    this.itemRequested = true;
    this.scope?.runInAsyncScope(() => this.below?.pull());
  }

  override enterQueue(): () => void {
    let leaveQueue: (() => void) | undefined = super.enterQueue();
    this.queues++;
    this.updateCallers();
    return () => {
      if (!leaveQueue) return;
      leaveQueue();
      leaveQueue = undefined;
      this.queues--;
      this.updateCallers();
    };
  }

  item(value: unknown): void {
    const node: ItemNode = { position: this.tail.position + 1, value, next: undefined };
    this.tail.next = node;
    this.tail = node;
    this.itemRequested = false;
    if (node.position > this.maxReplay) this.close();
    this.updateCallers();
  }

  complete(value: unknown): void {
    this.end({ value });
  }

  fail(failure: Failure): void {
    this.end({ failure });
  }

  private end(ending: SharedCall['ending']): void {
    this.ending = ending;
    this.close();
    this.updateCallers();
    // An enabled AsyncLocalStorage slows every promise before Node 24, so it is on only while something is shared.
    if (--underWay === 0) enclosing.disable();
  }

  private updateCallers(): void {
    for (const caller of this.callers) caller.update();
  }
}
