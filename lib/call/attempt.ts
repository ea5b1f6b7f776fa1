import { signalAmong } from './argument-signal.js';
import type { AttemptContext } from './call-context.js';
import type { Call } from './call.js';
import { isForeignCancellation } from './cancellations.js';
import type { Classifier } from './classifier.js';
import { Execution, type Task } from './execution.js';
import { AbortedStream, Failure } from './failure.js';
import type { FastCall, FastPath } from './fast-path.js';
import { innerVerdictOn, wrapsRefusal } from './inner-verdicts.js';
import type { Interceptor, Sink } from './interceptor.js';
import { timeLimitOf } from './time/fair-chance.js';

/** The last step of every chain: runs the method. */
export class MethodInvoker implements Interceptor, Task, FastPath {
  readonly fastPath: FastPath | undefined;
  readonly isAttempt: boolean = true;

  constructor(private readonly classifier: Classifier) {
    this.fastPath = classifier.checksValues ? undefined : this;
  }

  run(call: Call, sink: Sink): void {
    call.onWorkStarted();
    new Execution(this, call, sink, call.beginAttempt()).start();
  }

  tryEnter(): boolean {
    return true;
  }

  succeed(): void {}

  resume(call: Call, sink: Sink, started: FastCall): void {
    call.onWorkStarted();
    started.execution = new Execution(this, call, sink, call.beginAttempt(), started.controller);
  }

  invoke({ operation, instance, args }: Call, context: AttemptContext): unknown {
    return operation.invoke(instance, args, context);
  }

  classifyError(error: unknown, call: Call): Failure {
    const signal = signalAmong(call.args);
    if (signal?.aborted) return this.classifyAbort(error, signal.reason, call);
    const failure = this.classifier.classifyError(error, innerVerdictOn(error, call));
    if (failure.counts && isForeignCancellation(error, call)) return failure.uncounted();
    const isBuiltIn = failure.outerVerdict === undefined;
    return isBuiltIn && wrapsRefusal(error, call) ? failure.excused() : failure;
  }

  classifyValue(value: unknown): Failure | undefined {
    return this.classifier.classifyValue(value);
  }

  classifyEnd(returnValue: unknown, call: Call): Failure | undefined {
    const signal = signalAmong(call.args);
    if (!signal?.aborted) return undefined;
    return new AbortedStream(this.classifyAbort(signal.reason, signal.reason, call), returnValue);
  }

  onSettled(call: Call): void {
    call.onWorkSettled();
  }

  /** The method failed, or its stream ended, after the caller had aborted a signal among its arguments. */
  private classifyAbort(error: unknown, reason: unknown, call: Call): Failure {
    if (!timeLimitOf(reason, 0)) return new Failure('ignored', error);
    const failure = this.classifier.classifyError(error);
    if (!call.isBlamedFor(reason)) return failure.excused();
    // Another attempt would get the same aborted signal.
    failure.retryable = false;
    return failure;
  }
}
