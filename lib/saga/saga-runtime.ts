import { Classifier } from '../call/classifier.js';
import { CachedReport } from '../database/cached-report.js';
import { PeriodicTask } from '../database/periodic-task.js';
import type { Consumer } from '../outbox/consumers/consumer.js';
import type { OutboxRuntime } from '../outbox/outbox-runtime.js';
import type { Report } from '../pipeline/contributions.js';
import { CancellationWatcher } from './cancellation-watcher.js';
import { findDefinitions, type Definition } from './definition.js';
import { MissingMethods } from './missing-methods.js';
import { topicOf } from './names.js';
import { ResultWaiters } from './result-waiters.js';
import { SagaConsumer } from './saga.consumer.js';
import { StepExecutor } from './step-executor.js';
import { DeployedMethods, HEARTBEAT_MS } from './store/deployed-methods.js';
import { pruneSagas, SagaCommands } from './store/saga-commands.js';
import { SagaQueries } from './store/saga-queries.js';
import { SagaStarter } from './store/saga-starter.js';
import { SagaStore } from './store/saga-store.js';
import { WakeConsumer } from './wake.consumer.js';
import { sagaWorklists } from './worklists.js';

/** In a rolling deploy, an old replica may still make a saga wait at a retired step. */
const RETIREMENT_INTERVAL_MS = 300_000;

/** Connects the sagas of this application to the outbox, and runs their background tasks. */
export class SagaRuntime {
  readonly queries: SagaQueries;
  readonly commands: SagaCommands;
  readonly results: ResultWaiters;
  /** By the prototype of the saga's class. */
  readonly starters: Map<unknown, SagaStarter> = new Map();
  private readonly deployed: DeployedMethods;
  private readonly cancellations: CancellationWatcher;
  private readonly heartbeat: PeriodicTask;
  private definitions: readonly Definition[] = [];

  constructor(readonly outbox: OutboxRuntime) {
    const { database, messages, settings } = outbox;
    this.queries = new SagaQueries(database);
    this.commands = new SagaCommands(database, messages);
    this.results = new ResultWaiters(this.queries);
    this.deployed = new DeployedMethods(database, settings.relay);
    this.cancellations = new CancellationWatcher(this.queries, settings);
    const sendHeartbeat = (): Promise<void> => this.deployed.sendHeartbeat(this.definitions);
    this.heartbeat = new PeriodicTask('The heartbeat of sagas', HEARTBEAT_MS, sendHeartbeat, { keepAlive: false });

    outbox.extensions.add({
      findConsumers: () => this.findConsumers(),
      prepare: sendHeartbeat,
      workers: [
        this.cancellations,
        new PeriodicTask('The retirement of steps', RETIREMENT_INTERVAL_MS, () => this.wakeRetired()),
      ],
      prune: pruneSagas,
    });
    const { contributors, worklists } = outbox.runtime.states.contributions;
    contributors.add(new CachedReport('sagas', () => this.report()));
    for (const [name, worklist] of sagaWorklists(this.queries, this.commands)) worklists.set(name, worklist);
  }

  /** Like the heartbeat, it is no worker of the outbox, because a replica without a relay needs it too. */
  onModuleInit(): void {
    this.results.start();
  }

  onApplicationBootstrap(): void {
    if (this.definitions.length > 0) this.heartbeat.start();
  }

  /** The relay has drained by now. */
  beforeApplicationShutdown(): void {
    void this.heartbeat.stop();
    this.results.stop();
  }

  private findConsumers(): Consumer[] {
    const { outbox } = this;
    const { modules, database, messages, settings, runtime } = outbox;
    const classifier = new Classifier('', [], runtime.settings.classifiers);
    const store = new SagaStore(database, messages, settings.lease);
    this.definitions = findDefinitions(modules);
    const consumers = this.definitions.map((definition) => {
      const executor = new StepExecutor(definition, database, this.cancellations, classifier, runtime);
      const wakeRelays = (): void => messages.notifier.onCommitted([topicOf(definition.name)]);
      const missingMethods = new MissingMethods(definition, this.deployed, wakeRelays);
      const consumer = new SagaConsumer(definition, store, executor, missingMethods, (id) => this.results.lookAt(id));
      const starter = new SagaStarter(definition, outbox, (delivery, state) => consumer.remember(delivery, state));
      this.starters.set(definition.prototype, starter);
      return consumer;
    });
    return consumers.length > 0
      ? [...consumers, new WakeConsumer(this.commands, this.queries, this.cancellations)]
      : [];
  }

  private async wakeRetired(): Promise<void> {
    for (const { name, retired } of this.definitions)
      if (retired.size > 0) await this.commands.wakeAt(name, [...retired]);
  }

  private async report(): Promise<Report> {
    const { byStatus, overdueCompensations } = await this.queries.counts(this.outbox.settings.maxAge);
    const skippedSteps = (await this.deployed.skippedSteps()).filter(
      ({ saga, step }) => !this.definitions.some(({ name, retired }) => name === saga && retired.has(step)),
    );
    return {
      details: {
        ...byStatus,
        ...(overdueCompensations > 0 && { overdueCompensations }),
        ...(skippedSteps.length > 0 && { skippedSteps }),
      },
      degraded: byStatus.stuck + overdueCompensations + skippedSteps.length > 0,
      gauges: Object.entries(byStatus).map(([status, value]) => ({
        name: 'sagas',
        help: 'Sagas that have not ended',
        labels: { status },
        value,
      })),
    };
  }
}
