import { Logger } from '@nestjs/common';
import type { Operation } from '../../call/call.js';
import { DurableRun } from '../../call/durable-run.js';
import { LogThrottle } from '../../call/time/log-throttle.js';
import { messageOf } from '../../options/callbacks.js';
import { show } from '../../options/option-path.js';
import type { Pipeline } from '../../pipeline/pipeline.js';
import type { Runtime } from '../../pipeline/runtime.js';

const logger = new Logger('Outbox');

/** A protected handler, saga step or `@RetryLater` method. Its call may resolve although its work is not done. */
export class DurableMethod {
  private readonly mayBeReplaced: boolean;
  private readonly skipWarnings = new LogThrottle();
  private readonly fallbackWarnings = new LogThrottle();

  constructor(
    readonly pipeline: Pipeline,
    runtime: Runtime,
  ) {
    // Only a decorator gives this trait, so `reconfigure` cannot change it.
    this.mayBeReplaced = pipeline.resolved?.policies.with('mayAnswerNothing') !== undefined;
    if (this.mayBeReplaced) runtime.makeDurable(pipeline);
  }

  /** Call it before each call of the method. `DurableRun` explains the arguments. */
  begin(marker: object, operation: Operation = this.pipeline): DurableRun | undefined {
    return this.mayBeReplaced ? new DurableRun(operation, marker) : undefined;
  }

  /** Throws if a call that resolved was skipped, or its result matches `failOn`. Its work would count as done. */
  requireSuccess(result: unknown, run: DurableRun | undefined): void {
    const { config, classifier } = this.pipeline;
    if (run?.skippedBy) {
      if (this.skipWarnings.allows()) {
        logger.warn(
          `The stored work of ${config.method} waits: ${messageOf(run.skippedBy)}. ` +
            'To leave the work out instead, move @FeatureToggle to a method that it calls.',
        );
      }
      throw run.skippedBy;
    }
    const failure = result === undefined && this.mayBeReplaced ? undefined : classifier?.classifyValue(result);
    if (failure) throw failure.error;
    if (run?.failure && this.fallbackWarnings.allows()) {
      const error = show(messageOf(run.failure.error));
      logger.warn(`A fallback answered for ${config.method}, so its work counts as done. The error was ${error}`);
    }
  }
}
