import type { ModulesContainer } from '@nestjs/core';
import { TooSlowError, within } from '../call/time/within.js';
import { CachedReport } from '../database/cached-report.js';
import type { Database } from '../database/database.js';
import { CLOSE_TIMEOUT_MS } from '../database/engine.js';
import { PeriodicTask } from '../database/periodic-task.js';
import { messageOf } from '../options/callbacks.js';
import { OptionPath } from '../options/option-path.js';
import type { Runtime } from '../pipeline/runtime.js';
import { retryLaterPolicy } from '../policies/retry-later/retry-later.policy.js';
import type { Consumer } from './consumers/consumer.js';
import { findHandlers } from './consumers/handler.consumer.js';
import { PublisherConsumer } from './consumers/publisher.consumer.js';
import { callStoreOn, findStoredCalls } from './consumers/stored-call.consumer.js';
import { FOR_ROOT, type OutboxSettings } from './outbox.options.js';
import { Relay } from './relay/relay.js';
import { readBacklog } from './store/backlog.js';
import { DeadLetters } from './store/dead-letters.js';
import { failingMessages } from './store/delivery-lists.js';
import type { MessageStore } from './store/messages.js';
import { PRUNE_BATCH, pruneDelivered, pruneInbox, type Pruner } from './store/retention.js';
import { routeUnrouted, subscribe } from './store/subscriptions.js';
import { watchUnreadSlots } from './store/unread-slots.js';

/** A module that is built on the outbox. */
export interface Extension {
  /** It runs before the database is opened, so a mistake in a decorator leaves nothing open. */
  findConsumers?(): readonly Consumer[];
  /** It runs once the tables and subscriptions exist. That was at `startedAt`, by `performance.now()`. */
  prepare?(startedAt: number): Promise<void>;
  /** Started with the relay, and only where there is one. */
  readonly workers?: readonly { start(): void; stop(): Promise<void> }[];
  readonly prune?: Pruner;
}

const MAINTENANCE_INTERVAL_MS = 10_000;

/** Starts and stops the relay, the maintenance task and the extensions that use the outbox's database. */
export class OutboxRuntime {
  readonly extensions: Set<Extension> = new Set();
  /** Set at startup, also on a replica where it never runs. */
  relay: Relay | undefined = undefined;
  private readonly publishers: readonly PublisherConsumer[];
  private workers: NonNullable<Extension['workers']> = [];
  private stopping: Promise<unknown> | undefined = undefined;

  constructor(
    readonly settings: OutboxSettings,
    readonly database: Database,
    readonly messages: MessageStore,
    readonly runtime: Runtime,
    readonly modules: ModulesContainer,
  ) {
    const { contributions } = runtime.states;
    const storedCalls = runtime.states.of(retryLaterPolicy);
    if (storedCalls.store) throw FOR_ROOT.error('it is imported more than once. The module is global: keep one import');
    storedCalls.store = callStoreOn(database, messages);
    this.publishers = [...settings.publishers].map(([name, given]) => new PublisherConsumer(name, given, runtime));

    const dead = new DeadLetters(database);
    contributions.contributors.add(new CachedReport('outbox', () => readBacklog(database, settings.maxAge)));
    contributions.worklists.set('dead-letters', {
      list: (query) => dead.deliveries.page(query),
      content: (id) => dead.deliveries.content(id),
      actions: { retry: (ids) => dead.retry(ids), discard: (ids) => dead.discard(ids) },
    });
    const failing = failingMessages(database);
    contributions.worklists.set('failing-messages', {
      list: (query) => failing.page(query),
      content: (id) => failing.content(id),
      actions: {},
    });
    contributions.detach = (work) => database.outside(work);
    contributions.shutdownWork.add(() => this.stopWorkers());
  }

  /** For the modules that are built on the outbox, whose own injection of it is optional so that they can say this. */
  static required(outboxRuntime: OutboxRuntime | undefined, module: string): OutboxRuntime {
    if (outboxRuntime instanceof OutboxRuntime) return outboxRuntime;
    throw new OptionPath(module).error('it needs the outbox. Import OutboxModule.forRoot() in the root module');
  }

  async onModuleInit(): Promise<void> {
    const { database, settings } = this;
    const extensions = [...this.extensions];
    const consumers = requireDistinct([
      ...this.publishers,
      ...findHandlers(this.modules, this.runtime),
      ...findStoredCalls(this.modules, this.runtime, database),
      ...extensions.flatMap((extension) => extension.findConsumers?.() ?? []),
    ]);
    try {
      if (settings.relay) await Promise.all(this.publishers.map((publisher) => publisher.prepare()));
      const engine = await database.open().catch((error: unknown) => {
        throw FOR_ROOT.at('database').error(`it cannot be opened: ${messageOf(error)}`, { cause: error });
      });
      await subscribe(database, consumers);
      const startedAt = performance.now();
      for (const extension of extensions) await extension.prepare?.(startedAt);
      await watchUnreadSlots(database, this.runtime.states.contributions);
      const relay = (this.relay = new Relay(consumers, database, engine, this.messages, settings));
      this.runtime.states.contributions.contributors.add(relay);
      const maintenance = new PeriodicTask("The outbox's maintenance", MAINTENANCE_INTERVAL_MS, () =>
        this.runMaintenance(),
      );
      if (settings.relay) this.workers = [relay, maintenance, ...extensions.flatMap(({ workers = [] }) => workers)];
    } catch (error) {
      await database.close();
      throw error;
    }
  }

  /** Not before: a handler may need what its own module sets up in `onModuleInit`. */
  onApplicationBootstrap(): void {
    this.workers.forEach((worker) => worker.start());
  }

  async onApplicationShutdown(): Promise<void> {
    await this.stopWorkers();
    // Background work may still have calls to store.
    await this.runtime.states.drain();
    await within(CLOSE_TIMEOUT_MS, () => this.messages.notifier.close()).catch(() => {});
    await Promise.all([this.database.close(), ...this.publishers.map((publisher) => publisher.close())]);
  }

  private async stopWorkers(): Promise<void> {
    // A worker may be waiting for a database that never answers.
    const timeout = this.settings.drainTimeout + 2 * CLOSE_TIMEOUT_MS;
    this.stopping ??= within(timeout, () => Promise.all(this.workers.map((worker) => worker.stop())));
    await this.stopping.catch((error: unknown) => {
      if (!(error instanceof TooSlowError)) throw error;
    });
  }

  /** Goes on at once while there is more to prune. */
  private async runMaintenance(): Promise<number | undefined> {
    const { database, settings } = this;
    await routeUnrouted(database, database.schema);
    const pruners = [pruneDelivered, pruneInbox, ...[...this.extensions].flatMap(({ prune }) => prune ?? [])];
    let most = 0;
    for (const prune of pruners) most = Math.max(most, await prune(database, settings.retention));
    return most >= PRUNE_BATCH ? 0 : undefined;
  }
}

function requireDistinct(consumers: readonly Consumer[]): readonly Consumer[] {
  const duplicate = consumers.find(({ name }, index) => consumers.findIndex((other) => other.name === name) !== index);
  if (duplicate) throw FOR_ROOT.error(`two consumers are named "${duplicate.name}". Give each a name of its own`);
  return consumers;
}
