import type { Call } from './call.js';
import type { OutcomeEvent } from './events.js';
import type { Failure } from './failure.js';
import { FastStep, type FastCall, type FastPath } from './fast-path.js';
import { Link, type CallSite, type Interceptor, type Sink } from './interceptor.js';

let reportedCall: Call | undefined;

/**
 * The call that an outcome event is about, while its listeners run. Events are public, and so do not hold it. A success
 * on the fast path has no `Call`.
 */
export function callBeingReported(): Call | undefined {
  return reportedCall;
}

/** Sends one event for the outcome of each call. While nobody listens it takes no part in a call. */
export class OutcomeReporter implements Interceptor {
  readonly fastPath: FastPath | undefined;

  constructor(
    private readonly site: CallSite<OutcomeEvent>,
    private readonly next: Interceptor,
  ) {
    this.fastPath = next.fastPath && new FastReporter(next.fastPath, site);
  }

  run(call: Call, sink: Sink): void {
    this.next.run(call, this.site.events.listeners ? new ReportedCall(sink, call, this.site) : sink);
  }
}

class FastReporter extends FastStep {
  constructor(
    next: FastPath,
    private readonly site: CallSite<OutcomeEvent>,
  ) {
    super(next);
  }

  override tryEnter(call: FastCall): boolean {
    if (!this.next.tryEnter(call)) return false;
    if (this.site.events.listeners) call.now();
    return true;
  }

  override succeed(call: FastCall, now: number | undefined): void {
    this.next.succeed(call, now);
    const { name, method, events } = this.site;
    if (now === undefined || !events.listeners) return;
    report(this.site, { type: 'success', name, method, durationMs: now - call.startedAt!, attempts: 1 }, undefined);
  }

  resume(call: Call, sink: Sink, started: FastCall): void {
    this.next.resume(call, started.startedAt === undefined ? sink : new ReportedCall(sink, call, this.site), started);
  }
}

class ReportedCall extends Link {
  private readonly startedAt: number;

  constructor(
    above: Sink,
    private readonly call: Call,
    private readonly site: CallSite<OutcomeEvent>,
  ) {
    super(above);
    this.startedAt = call.now();
  }

  override complete(value: unknown): void {
    const { name, method } = this.site;
    const durationMs = performance.now() - this.startedAt;
    report(this.site, { type: 'success', name, method, durationMs, attempts: this.call.attempts }, this.call);
    this.above.complete(value);
  }

  override fail(failure: Failure): void {
    const { name, method } = this.site;
    const { attempts, withdrawn } = this.call;
    const durationMs = performance.now() - this.startedAt;
    if (!withdrawn && this.site.events.listeners) {
      report(this.site, { type: failure.outcome, name, method, durationMs, attempts, error: failure.error }, this.call);
    }
    this.above.fail(failure);
  }
}

function report({ events }: CallSite<OutcomeEvent>, event: OutcomeEvent, call: Call | undefined): void {
  // A listener may make a call that ends at once.
  const interrupted = reportedCall;
  reportedCall = call;
  events.listeners?.next(event);
  reportedCall = interrupted;
}
