import type { Call, Operation } from './call.js';
import type { Failure } from './failure.js';
import { Link, type Interceptor, type Sink } from './interceptor.js';

const runs = new WeakMap<object, DurableRun>();

/** One call whose result is stored, such as that of a saga step. It learns what the policies hide from a caller. */
export class DurableRun {
  /** Set if a policy answered without running the method. It is the refusal that the answer stands for. */
  skippedBy: Error | undefined = undefined;
  /** The failure that reached the method's fallbacks. */
  failure: Failure | undefined = undefined;

  /** `marker` belongs to this call alone. It is one of the arguments, or else the operation. */
  constructor(
    private readonly operation: Operation,
    marker: object,
  ) {
    runs.set(marker, this);
  }

  static of({ operation, args }: Call): DurableRun | undefined {
    for (const marker of [operation, ...args]) {
      const run = runs.get(marker as object);
      // The method may pass its arguments on to other protected methods.
      if (run?.isFor(operation)) return run;
    }
    return undefined;
  }

  /** While the return kind is unknown, a call has an operation that inherits from the method's. */
  private isFor(operation: Operation): boolean {
    return operation === this.operation || Object.getPrototypeOf(operation) === this.operation;
  }
}

/** Stands right below the fallbacks, and tells a `DurableRun` of the failure that they may answer for. */
export class FailureWatcher implements Interceptor {
  constructor(private readonly next: Interceptor) {}

  run(call: Call, sink: Sink): void {
    const run = DurableRun.of(call);
    this.next.run(call, run ? new WatchedCall(sink, run) : sink);
  }
}

class WatchedCall extends Link {
  constructor(
    above: Sink,
    private readonly run: DurableRun,
  ) {
    super(above);
  }

  override fail(failure: Failure): void {
    this.run.failure = failure;
    this.above.fail(failure);
  }
}
