import { Logger } from '@nestjs/common';
import { unwatchAbort, watchAbort, type Abortable } from '../../call/abort-watch.js';
import { Call } from '../../call/call.js';
import type { Failure } from '../../call/failure.js';
import type { CallSite, Interceptor, Sink } from '../../call/interceptor.js';
import { canReplaceSignals, plainSignalsOf, replaceSignals } from '../../call/plain-signals.js';
import type { PolicyHost } from '../../call/policy.js';
import { stackOf } from '../../options/callbacks.js';
import type { DroppedEvent } from './background.events.js';
import type { Job, WorkQueue } from './work-queue.js';

const logger = new Logger('Background');

/** Answers the caller at once, and makes the rest of the chain a call of its own. */
export class BackgroundInterceptor implements Interceptor {
  private hasWarnedOfSignal = false;

  constructor(
    readonly site: CallSite<DroppedEvent>,
    private readonly queue: WorkQueue,
    readonly host: Pick<PolicyHost, 'detach'>,
    readonly next: Interceptor,
  ) {}

  run(call: Call, sink: Sink): void {
    if (!this.hasWarnedOfSignal && !canReplaceSignals(call)) this.warnOfSignal();
    if (!this.queue.add(new BackgroundCall(call, this))) {
      const { name, method, events } = this.site;
      events.listeners?.next({ type: 'dropped', name, method, total: this.queue.dropped });
    }
    sink.complete(undefined);
  }

  private warnOfSignal(): void {
    this.hasWarnedOfSignal = true;
    logger.warn(
      `${this.site.method} got a signal inside an instance of a class, so its caller can still abort the background ` +
        'work. Pass the signal as an argument or in a plain object.',
    );
  }
}

class BackgroundCall extends Call implements Job {
  /** Its signal stands in for those of the caller. */
  private readonly controller: AbortController | undefined;
  private readonly callerSignals: readonly AbortSignal[];
  /** A caller's own time limit, such as `AbortSignal.timeout`, still ends the work. */
  private readonly timeLimits: Abortable = {
    abort: (reason) => (reason as Error | undefined)?.name === 'TimeoutError' && this.controller?.abort(reason),
  };
  private done: (() => void) | undefined = undefined;

  constructor(
    call: Call,
    private readonly policy: BackgroundInterceptor,
  ) {
    // Left among the arguments, the caller's abort would stop the work, and make its failures pass for cancellations.
    let controller: AbortController | undefined;
    const args = replaceSignals(call, () => (controller ??= new AbortController()).signal);
    super(call.operation, call.instance, args);
    this.controller = controller;
    this.callerSignals = plainSignalsOf(call);
  }

  get streams(): boolean {
    return false;
  }

  run(done: () => void): void {
    this.done = done;
    for (const signal of this.callerSignals) {
      if (signal.aborted) this.timeLimits.abort(signal.reason);
      else watchAbort(signal, this.timeLimits);
    }
    this.policy.host.detach(() => this.policy.next.run(this, this));
  }

  item(): void {}

  complete(): void {
    this.end(undefined);
  }

  fail(failure: Failure): void {
    const { error } = failure;
    failure.discard();
    // Only shutdown cancels it, and that logs one line for all.
    if (!this.cancellation) logger.error(`${this.policy.site.method} failed in the background`, stackOf(error));
    this.end(error);
  }

  protected override cancel(reason: Failure): void {
    super.cancel(reason);
    this.controller?.abort(reason.error);
  }

  private end(reason: unknown): void {
    for (const signal of this.callerSignals) unwatchAbort(signal, this.timeLimits);
    // An attempt that has timed out would keep its connection, beyond `concurrency`.
    if (this.running > 0) this.controller?.abort(reason);
    this.done?.();
  }
}
