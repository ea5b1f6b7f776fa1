import type { Call } from './call.js';
import type { Classifier } from './classifier.js';
import type { EventPublisher } from './events.js';
import type { Failure } from './failure.js';
import type { FastPath } from './fast-path.js';

/**
 * Receives what becomes of a piece of work: any number of items, then exactly one `complete` or `fail`.
 * A Promise has no items and completes with its value.
 */
export interface Sink {
  /** The work that reports to this sink. It sets this itself before it starts, so it can be cancelled at once. */
  below: Work | undefined;
  item(value: unknown): void;
  complete(value: unknown): void;
  fail(failure: Failure): void;
}

export interface Work {
  /** The consumer of a stream is ready for another item. The first needs no asking. */
  pull(): void;
  /**
   * Stops the work, which then ends its sink before this returns. So a cancelled call reaches each policy through
   * `complete` or `fail`, like any other. Work that has ended ignores it.
   */
  cancel(reason: Failure): void;
}

/** One step in a method's chain. It never throws: all that goes wrong reaches the sink. */
export interface Interceptor {
  /** Set only if all the steps after this one have one too. It is always safe to leave out. */
  readonly fastPath?: FastPath | undefined;
  run(call: Call, sink: Sink): void;
  /** The refusal that `run` would give now, if any, so that an earlier step need not queue a doomed call. */
  refusal?(call: Call): Failure | undefined;
}

/** The method that an interceptor was built for. */
export interface CallSite<Event = never> {
  /** The name of the interceptor's policy. */
  readonly name: string;
  /** `Class.method` */
  readonly method: string;
  readonly events: EventPublisher<Event>;
  readonly classifier: Classifier;
}

/** An interceptor's part in one call. It passes everything through; a policy overrides what it cares about. */
export class Link implements Sink, Work {
  below: Work | undefined = undefined;

  constructor(protected readonly above: Sink) {
    above.below = this;
  }

  item(value: unknown): void {
    this.above.item(value);
  }

  complete(value: unknown): void {
    this.above.complete(value);
  }

  fail(failure: Failure): void {
    this.above.fail(failure);
  }

  pull(): void {
    this.below?.pull();
  }

  cancel(reason: Failure): void {
    this.below?.cancel(reason);
  }
}
