import type { Call } from '../../call/call.js';
import { Failure } from '../../call/failure.js';
import { FastStep, type FastCall, type FastPath } from '../../call/fast-path.js';
import { Link, type CallSite, type Interceptor, type Sink } from '../../call/interceptor.js';
import { Deadline, Deadlines, InCurrentContext, type Expiring } from '../../call/time/deadlines.js';
import { StreamProgress } from './stream-progress.js';
import { CallTimeoutError, type TimeoutPhase } from './timeout.error.js';
import type { TimeoutEvent } from './timeout.events.js';
import type { TimeoutSettings } from './timeout.options.js';

/** One of a method's timeouts, with the deadlines of the calls under it. */
class PhaseLimit extends Deadlines {
  constructor(
    private readonly site: CallSite<TimeoutEvent>,
    private readonly phase: TimeoutPhase,
    duration: number,
  ) {
    super(duration);
  }

  /** Reports that a deadline has passed, and gives the failure for it. */
  exceed(call: Call, stream?: StreamProgress): Failure {
    const { phase, duration: timeoutMs } = this;
    const { name, method, events, classifier } = this.site;
    const timing = call.measure();
    const hadTime = stream?.hadEnoughTime(timing, timeoutMs) ?? true;
    const isFair = phase === 'idle' || (hadTime && timing.blames({ allowedMs: timeoutMs, inherited: false }));
    events.listeners?.next({ type: 'timeout', name, method, phase, timeoutMs });

    const error = new CallTimeoutError({ policy: name, method, phase, timeoutMs });
    if (phase === 'reader') return new Failure('ignored', error);
    const failure = classifier.classifyError(error);
    return isFair ? failure : failure.excused();
  }
}

abstract class TimedLink extends Link implements Expiring {
  protected readonly deadline: Deadline;

  constructor(above: Sink) {
    super(above);
    this.deadline = new Deadline(new InCurrentContext(this));
  }

  abstract expire(): void;

  override complete(value: unknown): void {
    this.deadline.clear();
    this.above.complete(value);
  }

  override fail(failure: Failure): void {
    this.deadline.clear();
    this.above.fail(failure);
  }
}

type AttemptLimits = { readonly [Phase in 'attempt' | 'idle' | 'reader']: PhaseLimit | undefined };

export class AttemptTimeoutInterceptor implements Interceptor {
  readonly fastPath: FastPath | undefined;
  private readonly limits: AttemptLimits;

  constructor(
    site: CallSite<TimeoutEvent>,
    settings: TimeoutSettings,
    private readonly next: Interceptor,
  ) {
    const limitOf = (phase: keyof AttemptLimits): PhaseLimit | undefined =>
      settings[phase] ? new PhaseLimit(site, phase, settings[phase]) : undefined;
    this.limits = { attempt: limitOf('attempt'), idle: limitOf('idle'), reader: limitOf('reader') };
    if (this.limits.attempt) this.fastPath = next.fastPath && new FastTimeout(next.fastPath, this.limits);
  }

  run(call: Call, sink: Sink): void {
    this.next.run(call, new TimedAttempt(sink, call, this.limits).start());
  }
}

class FastTimeout extends FastStep {
  constructor(
    next: FastPath,
    private readonly limits: AttemptLimits,
  ) {
    super(next);
  }

  override tryEnter(call: FastCall): boolean {
    if (!this.next.tryEnter(call)) return false;
    this.limits.attempt!.add((call.deadline = new Deadline(call)), call.now());
    return true;
  }

  override succeed(call: FastCall, now: number | undefined): void {
    this.next.succeed(call, now);
    call.deadline!.clear();
  }

  /** The attempt is about to end, so the link needs no deadline of its own. */
  resume(call: Call, sink: Sink, started: FastCall): void {
    started.deadline!.clear();
    const attempt = new TimedAttempt(sink, call, this.limits);
    this.next.resume(call, attempt, started);
    if (started.timedOut) attempt.expire();
  }
}

/** One limit runs at a time: `attempt` until the first item, and then `reader` and `idle` in turn. */
class TimedAttempt extends TimedLink {
  private limit: PhaseLimit | undefined;

  constructor(
    above: Sink,
    private readonly call: Call,
    private readonly limits: AttemptLimits,
  ) {
    super(above);
    call.measure();
    this.limit = limits.attempt;
  }

  start(): this {
    const { call, limit, deadline } = this;
    if (!limit) return this;
    limit.add(deadline, call.now());
    call.attemptDeadline = deadline.at;
    return this;
  }

  override item(value: unknown): void {
    this.call.attemptDeadline = undefined;
    this.switchTo(this.limits.reader);
    this.above.item(value);
  }

  override pull(): void {
    this.switchTo(this.limits.idle);
    super.pull();
  }

  expire(): void {
    if (this.limit) this.cancel(this.limit.exceed(this.call));
  }

  private switchTo(limit: PhaseLimit | undefined): void {
    this.deadline.clear();
    this.limit = limit;
    limit?.add(this.deadline);
  }
}

export class TotalTimeoutInterceptor implements Interceptor {
  private readonly limit: PhaseLimit;

  constructor(
    site: CallSite<TimeoutEvent>,
    duration: number,
    private readonly next: Interceptor,
  ) {
    this.limit = new PhaseLimit(site, 'total', duration);
  }

  run(call: Call, sink: Sink): void {
    this.next.run(call, new TimedCall(sink, call, this.limit));
  }
}

class TimedCall extends TimedLink {
  private stream: StreamProgress | undefined = undefined;

  constructor(
    above: Sink,
    private readonly call: Call,
    private readonly limit: PhaseLimit,
  ) {
    super(above);
    call.measure();
    limit.add(this.deadline, call.now());
    call.deadline = this.deadline.at;
  }

  override item(value: unknown): void {
    (this.stream ??= new StreamProgress()).onItem();
    this.above.item(value);
  }

  override pull(): void {
    this.stream?.onPull();
    super.pull();
  }

  expire(): void {
    const failure = this.limit.exceed(this.call, this.stream);
    failure.retryable = false;
    this.cancel(failure);
  }
}
