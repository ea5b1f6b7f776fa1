import type { Call } from './call.js';
import type { Failure } from './failure.js';
import { Link, type Interceptor, type Sink } from './interceptor.js';

/** Past this, the stream counts as started. */
const MAX_HELD_ITEMS = 1000;

/** Holds a stream's items back until one matches `startsAt`. To the policies above, the stream has sent nothing yet. */
export class StreamStartInterceptor implements Interceptor {
  constructor(
    private readonly startsAt: (item: unknown) => boolean,
    private readonly next: Interceptor,
  ) {}

  run(call: Call, sink: Sink): void {
    this.next.run(call, call.streams ? new HeldItems(sink, call, this.startsAt) : sink);
  }
}

class HeldItems extends Link {
  private readonly held: unknown[] = [];
  private started = false;
  /** Whether the consumer has asked for an item and not got it yet. */
  private wanted = true;
  private sending = false;
  private ended = false;

  constructor(
    above: Sink,
    private readonly call: Call,
    private readonly startsAt: (item: unknown) => boolean,
  ) {
    super(above);
  }

  override item(value: unknown): void {
    this.held.push(value);
    // An item that nobody asked for comes from an Observable, which cannot be slowed down.
    if (this.started) return this.send('all');
    this.started = this.call.wantsValue || this.held.length > MAX_HELD_ITEMS || this.startsAt(value);
    if (this.started) this.send('wanted');
    else this.below?.pull();
  }

  override pull(): void {
    this.wanted = true;
    if (this.held.length === 0) this.below?.pull();
    else if (!this.sending) this.send('wanted');
  }

  override complete(value: unknown): void {
    const { cancellation } = this.call;
    // The consumer left before it got an item, which is not a success.
    if (cancellation && !this.started) return this.fail(cancellation);
    if (!cancellation) this.send('all');
    if (this.end()) this.above.complete(value);
  }

  override fail(failure: Failure): void {
    if (this.started && !this.call.cancellation) this.send('all');
    if (this.end()) this.above.fail(failure);
  }

  /** The work below may have ended already, while its held items are being sent. */
  override cancel(reason: Failure): void {
    this.held.length = 0;
    super.cancel(reason);
    if (!this.end()) return;
    if (this.call.left) this.above.complete(undefined);
    else this.above.fail(reason);
  }

  // A loop and not recursion, since a consumer may ask for the next item while it takes one.
  private send(which: 'all' | 'wanted'): void {
    this.sending = true;
    while (this.held.length > 0 && (which === 'all' || this.wanted)) {
      this.wanted = false;
      this.above.item(this.held.shift());
    }
    this.sending = false;
  }

  /** True the first time only. */
  private end(): boolean {
    if (this.ended) return false;
    return (this.ended = true);
  }
}
