import { Logger } from '@nestjs/common';
import type { Call } from '../../call/call.js';
import { Execution, needsContext } from '../../call/execution.js';
import { Failure, ThrownFailure } from '../../call/failure.js';
import { FastStep, type FastCall, type FastPath } from '../../call/fast-path.js';
import { Link, type CallSite, type Interceptor, type Sink } from '../../call/interceptor.js';
import { holdsBodyOf } from '../../call/response-body.js';
import { LogThrottle } from '../../call/time/log-throttle.js';
import { stackOf } from '../../options/callbacks.js';
import type { FallbackEvent } from './fallback.events.js';
import type { FallbackSettings, FallbackStep, StaleStep } from './fallback.options.js';
import { FallbackTask, isPlainValue } from './fallback.task.js';
import { NO_STALE_RESULT, RememberedCall } from './remembered-call.js';
import type { StaleOwners } from './stale-owners.js';

const logger = new Logger('Fallback');

export class FallbackInterceptor implements Interceptor {
  readonly fastPath: FastPath | undefined;
  private readonly staleSteps: readonly StaleStep[];
  private readonly keyErrors = new LogThrottle();

  constructor(
    readonly site: CallSite<FallbackEvent>,
    readonly settings: FallbackSettings,
    private readonly owners: StaleOwners,
    private readonly next: Interceptor,
  ) {
    this.staleSteps = settings.steps.filter((step) => step.kind === 'stale');
    if (this.staleSteps.length === 0) this.fastPath = next.fastPath && new FastFallback(next.fastPath, this);
  }

  run(call: Call, sink: Sink): void {
    const covered = new CoveredCall(sink, call, this);
    if (this.staleSteps.length === 0) this.next.run(call, covered);
    else this.runRemembered(call, covered);
  }

  private runRemembered(call: Call, covered: CoveredCall): void {
    let lowest: Sink = covered;
    for (const step of this.staleSteps) {
      // Taken now, since the method may change its arguments.
      const key = step.key(call);
      if (key instanceof Failure) this.reportBrokenKey(key);
      if (typeof key !== 'string') continue;
      const memory = new RememberedCall(lowest, call, step.storage.resultsOf(this.owners.ownerOf(call.instance)), key);
      (covered.memories ??= new Map()).set(step, memory);
      lowest = memory;
    }
    this.next.run(call, lowest);
  }

  private reportBrokenKey({ error }: Failure): void {
    if (!this.keyErrors.allows()) return;
    logger.error(
      `stale.key of ${this.site.method} failed, so the call neither stores nor gets a result`,
      stackOf(error),
    );
  }
}

class FastFallback extends FastStep {
  constructor(
    next: FastPath,
    private readonly policy: FallbackInterceptor,
  ) {
    super(next);
  }

  resume(call: Call, sink: Sink, started: FastCall): void {
    this.next.resume(call, new CoveredCall(sink, call, this.policy), started);
  }
}

/** Is the sink of the method first, then of each fallback in turn. */
class CoveredCall extends Link {
  memories: Map<StaleStep, RememberedCall> | undefined = undefined;
  private emitted = false;
  private original: Failure | undefined = undefined;
  private originalInUse = false;
  private stepsTried = 0;

  constructor(
    above: Sink,
    private readonly call: Call,
    private readonly policy: FallbackInterceptor,
  ) {
    super(above);
  }

  override item(value: unknown): void {
    this.emitted = true;
    if (this.original) this.keepIfUsedBy(value);
    this.above.item(value);
  }

  override complete(value: unknown): void {
    if (this.original) this.discardOriginal(value);
    this.above.complete(value);
  }

  override fail(failure: Failure): void {
    if (this.call.cancellation) {
      this.discardOriginal();
      if (failure !== this.call.cancellation) failure.discard();
      return this.above.fail(this.call.cancellation);
    }
    const { name, method, events } = this.policy.site;

    if (this.original) {
      const { error } = failure;
      if (error !== NO_STALE_RESULT) logger.error(`Fallback ${this.stepsTried} of ${method} failed`, stackOf(error));
      failure.discard(this.original.response);
      return this.tryNextStep(this.original);
    }
    if (!this.mayAppend() || !this.covers(failure)) return this.above.fail(failure);
    this.original = failure;
    events.listeners?.next({ type: 'fallback', name, method, error: failure.error });
    this.tryNextStep(failure);
  }

  private keepIfUsedBy(answer: unknown): void {
    this.originalInUse ||= holdsBodyOf(this.original?.response, answer);
  }

  private discardOriginal(answer?: unknown): void {
    if (!this.original?.response) return;
    this.keepIfUsedBy(answer);
    if (!this.originalInUse) this.original.discard();
  }

  private mayAppend(): boolean {
    return !this.emitted || this.policy.settings.midStream === true;
  }

  private covers(failure: Failure): boolean {
    const { when } = this.policy.settings;
    return when ? when(failure.error) : failure.verdict.fallback;
  }

  private tryNextStep(original: Failure): void {
    const step = this.policy.settings.steps[this.stepsTried++];
    if (!step || !this.mayAppend()) return this.above.fail(original);
    if (step.kind === 'error') return this.replaceError(step.create, original);
    if (step.kind !== 'stale') return this.answerWith(step, original);
    const memory = this.memories?.get(step);
    if (memory) this.execute(() => memory.recall());
    else this.tryNextStep(original);
  }

  /** This runs for every call to an open circuit. If nothing could cancel the fallback, a plain value needs no execution. */
  private answerWith(step: OwnStep, original: Failure): void {
    const { call } = this;
    if (call.streams || call.abortable || needsContext(call.operation)) {
      return this.execute(() => produce(step, original, call));
    }
    let answer: unknown;
    let isPlain: boolean;
    try {
      answer = produce(step, original, call);
      isPlain = isPlainValue(answer);
    } catch (error) {
      return this.fail(new ThrownFailure('failure', error));
    }
    if (isPlain) this.complete(answer);
    else this.execute(() => answer);
  }

  private execute(fallback: () => unknown): void {
    new Execution(new FallbackTask(fallback), this.call, this, this.call.attempts).start();
  }

  private replaceError(create: (cause: unknown) => unknown, original: Failure): void {
    let replacement: unknown;
    try {
      replacement = create.call(this.call.instance, original.error);
    } catch (error) {
      return this.fail(new Failure('failure', error));
    }
    this.discardOriginal(replacement);
    this.above.fail(new ThrownFailure(original.verdict, replacement));
  }
}

type OwnStep = Exclude<FallbackStep, { kind: 'error' | 'stale' }>;

function produce(step: OwnStep, failure: Failure, { instance, args }: Call): unknown {
  switch (step.kind) {
    case 'value':
      return step.value;
    case 'function':
      return step.run.call(instance, failure.error, ...args);
    case 'method': {
      const method: unknown = Reflect.get(instance as object, step.name);
      if (typeof method !== 'function') throw new TypeError(`The fallback method "${step.name}" does not exist`);
      return method.call(instance, failure.error, ...args);
    }
  }
}
