import { AsyncResource } from 'node:async_hooks';
import { afterPendingIo } from './pending-io.js';
import { MAX_TIMER_DELAY } from './timer.js';

export interface Expiring {
  expire(): void;
}

/** Makes `owner` expire in the async context that made this, and not in that of the shared timer. */
export class InCurrentContext extends AsyncResource implements Expiring {
  constructor(private readonly owner: Expiring) {
    super('ResilienceDeadline');
  }

  expire(): void {
    this.runInAsyncScope(() => this.owner.expire());
  }
}

/** An entry of a `Deadlines` list. */
export class Deadline {
  at: number = NaN;
  list: Deadlines | undefined = undefined;
  earlier: Deadline | undefined = undefined;
  later: Deadline | undefined = undefined;

  constructor(readonly owner: Expiring) {}

  clear(): void {
    this.list?.remove(this);
  }
}

/**
 * The deadlines of one duration, behind one timer: a timer for each call would cost more than all its policies.
 * Equal durations arrive in the order they expire, so adding and removing take constant time.
 */
export class Deadlines {
  private first: Deadline | undefined = undefined;
  private last: Deadline | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;
  private timerDue = Infinity;
  private timerSource: unknown = undefined;

  constructor(readonly duration: number) {}

  add(deadline: Deadline, now: number = performance.now()): void {
    deadline.clear();
    const at = now + this.duration;
    let earlier = this.last;
    let later: Deadline | undefined;
    // This seldom runs: it takes a test that swaps the clock, or a call made since `now` was read.
    while (earlier && earlier.at > at) {
      later = earlier;
      earlier = earlier.earlier;
    }

    if (!this.first) this.timer?.ref();
    deadline.at = at;
    deadline.list = this;
    this.join(earlier, deadline);
    this.join(deadline, later);
    // A timer from before a swap of the clock would never fire, or not on time.
    if (at < this.timerDue || this.timerSource !== setTimeout) this.setTimer();
  }

  remove(deadline: Deadline): void {
    this.join(deadline.earlier, deadline.later);
    deadline.list = deadline.earlier = deadline.later = undefined;
    // The timer stays for the next call, but no longer keeps the process alive.
    if (!this.first) this.timer?.unref();
  }

  private join(earlier: Deadline | undefined, later: Deadline | undefined): void {
    if (earlier) earlier.later = later;
    else this.first = later;
    if (later) later.earlier = earlier;
    else this.last = earlier;
  }

  private setTimer(): void {
    if (this.timerSource === setTimeout) clearTimeout(this.timer);
    else this.timer?.unref();
    this.timerSource = setTimeout;
    this.timerDue = this.first?.at ?? Infinity;
    const delay = Math.min(Math.max(Math.ceil(this.timerDue - performance.now()), 0), MAX_TIMER_DELAY);
    this.timer = this.first && setTimeout(() => this.onTimer(), delay);
  }

  private onTimer(): void {
    const now = performance.now();
    afterPendingIo(this.first?.at ?? now, () => this.expireUntil(now));
  }

  private expireUntil(now: number): void {
    try {
      while (this.first && this.first.at <= now) {
        const due = this.first;
        this.remove(due);
        due.owner.expire();
      }
    } finally {
      this.setTimer();
    }
  }
}
