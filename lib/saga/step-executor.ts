import type { Classifier } from '../call/classifier.js';
import { FailedResultError, isResilienceError } from '../call/errors.js';
import type { Database } from '../database/database.js';
import type { Transaction } from '../database/engine.js';
import { storedError } from '../database/stored-text.js';
import { OptionPath } from '../options/option-path.js';
import { callMethod, runToEnd } from '../outbox/consumers/call-method.js';
import { isRefusal, toDeliveryFailure, type DeliveryFailure } from '../outbox/consumers/consumer.js';
import { DurableMethod } from '../outbox/consumers/durable-method.js';
import { toJson } from '../outbox/json.js';
import type { Delivery } from '../outbox/store/claims.js';
import { pipelineOf } from '../pipeline/binding/operation-for.js';
import { methodsOf } from '../pipeline/decorated-method.js';
import type { Runtime } from '../pipeline/runtime.js';
import type { CancellationWatcher } from './cancellation-watcher.js';
import { presentName, type Definition, type StepSettings } from './definition.js';
import { CANCELLED, wasStuckHere, type SagaState, type StepOutcome } from './saga-state.js';
import { StepRejectedError } from './step-context.js';
import { StepRun, type Write } from './step-run.js';

const DEFAULT_ATTEMPTS = 5;
/** By default a compensation is tried for this long. A count would cover no outage under a short backoff. */
const COMPENSATION_MS = 86_400_000;
/** As for any message that ends the process each time that it runs alone. */
const MAX_SOLO_RUNS = 3;

/** Makes one attempt of a step or compensation, and says what its result means. */
export class StepExecutor {
  /** The methods that have our decorators, by name. */
  private readonly protectedMethods = new Map<string, DurableMethod>();

  constructor(
    private readonly definition: Definition,
    private readonly database: Database,
    private readonly cancellations: CancellationWatcher,
    /** For the steps that have no policy. */
    private readonly defaultClassifier: Classifier,
    runtime: Runtime,
  ) {
    // Not the steps alone: a saga under way may still need a method that has lost its @Step.
    for (const method of new Set(methodsOf(definition.prototype).map(({ key }) => String(key)))) {
      const pipeline = pipelineOf(definition.instance, method);
      if (!pipeline) continue;
      StepRun.watchTries(method, pipeline);
      this.protectedMethods.set(method, new DurableMethod(pipeline, runtime));
    }
  }

  async execute(
    method: string,
    state: SagaState,
    delivery: Delivery,
    tx: Transaction,
  ): Promise<StepOutcome | DeliveryFailure> {
    const { definition } = this;
    const settings = definition.settings.get(presentName(definition, state.steps[state.position]!.name)) ?? {};
    const limit = limitOf(state, delivery, settings);
    if (limit === 'exceeded') return { outcome: 'failed', error: 'Its last attempt was cut short' };

    const protectedMethod = this.protectedMethods.get(method);
    const run = new StepRun(method, state, delivery.message, definition.renamed);
    const durableRun = protectedMethod?.begin(run.context);
    if (state.status === 'running') this.cancellations.add(run);
    let returned = false;
    try {
      // Else a transaction of the step's own would join the delivery's, and stay open across its remote calls.
      const value = await this.database.outside(() =>
        callMethod(definition.instance, method, [JSON.parse(state.input), run.context]),
      );
      returned = true;
      protectedMethod?.requireSuccess(value, durableRun);
      const ended = await completeStep(method, state.status === 'running' ? value : undefined, run.end(value), tx);
      const failure = durableRun?.failure;
      return failure && ended.outcome === 'done' ? { ...ended, replacedError: storedError(failure.error) } : ended;
    } catch (error) {
      run.end();
      if (run.signals.cancellation) return { outcome: 'cancelled', error: CANCELLED, mayHaveActed: true };
      const classifier = protectedMethod?.pipeline.classifier ?? this.defaultClassifier;
      // A client may report our own abort as an error that looks like the other side's no.
      if (!delivery.message.signal!.aborted && isRejection(error, classifier)) {
        const mayHaveActed = wasTried(state, delivery) || returned || run.mayHaveActedBefore(error);
        return { outcome: 'rejected', error: storedError(error), mayHaveActed };
      }
      if (limit !== 'reached' || isRefusal(error)) return { ...toDeliveryFailure(error), delays: settings.delays };
      return { outcome: 'failed', error: storedError(error) };
    } finally {
      this.cancellations.delete(run);
    }
  }
}

/** Whether the current step may have been called before this attempt. */
export function wasTried(state: SagaState, { message, failedBefore }: Delivery): boolean {
  return message.attempt > 1 || failedBefore || wasStuckHere(state);
}

function limitOf(state: SagaState, delivery: Delivery, settings: StepSettings): 'reached' | 'exceeded' | undefined {
  const { attempt } = delivery.message;
  const attempts = state.status === 'running' ? (settings.attempts ?? DEFAULT_ATTEMPTS) : settings.compensationAttempts;
  if (attempts !== undefined) return attempt > attempts ? 'exceeded' : attempt === attempts ? 'reached' : undefined;
  if (attempt < DEFAULT_ATTEMPTS) return undefined;
  // An attempt that crashes or hangs never gets as far as an error.
  if (delivery.soloRuns > MAX_SOLO_RUNS || (attempt > DEFAULT_ATTEMPTS && state.ageMs > 2 * COMPENSATION_MS))
    return 'exceeded';
  return state.ageMs >= COMPENSATION_MS ? 'reached' : undefined;
}

function isRejection(error: unknown, classifier: Classifier): boolean {
  if (error instanceof StepRejectedError) return true;
  // A rule as wide as `ignore: [HttpException]` also fits these, though they are not the other side's no.
  if (isResilienceError(error) || error instanceof FailedResultError) return false;
  return classifier.isRejection(error);
}

async function completeStep(
  method: string,
  value: unknown,
  writes: readonly Write[],
  tx: Transaction,
): Promise<StepOutcome> {
  let result: unknown;
  try {
    if (value !== undefined) result = JSON.parse(toJson(value, new OptionPath(`The result of ${method}`)));
  } catch (error) {
    // The step has acted, and would give the same again.
    return { outcome: 'failed', error: storedError(error) };
  }
  if (writes.length > 0) await writeAllOrNone(writes, tx);
  return { outcome: 'done', result };
}

/** The transaction must stay usable, since a failure here may be recorded in it. */
async function writeAllOrNone(writes: readonly Write[], tx: Transaction): Promise<void> {
  await tx.query('savepoint step');
  try {
    for (const write of writes) await runToEnd(await write(tx));
    // Fails if one of them has swallowed an error.
    await tx.query('release savepoint step');
  } catch (error) {
    await tx.query('rollback to savepoint step');
    throw error;
  }
}
