import { types } from 'node:util';
import { Logger } from '@nestjs/common';
import { callAsPromise } from '../../call/callers/fast.call.js';
import { within } from '../../call/time/within.js';
import { storedName } from '../../database/stored-text.js';
import { messageOf } from '../../options/callbacks.js';
import { show } from '../../options/option-path.js';
import { useConfigured } from '../../pipeline/method-config.js';
import { Pipeline } from '../../pipeline/pipeline.js';
import type { Runtime } from '../../pipeline/runtime.js';
import { circuitBreakerPolicy } from '../../policies/circuit-breaker/circuit-breaker.policy.js';
import type { Circuit } from '../../policies/circuit-breaker/circuit.js';
import type { Message } from '../message.js';
import { FOR_ROOT, type PublisherSettings } from '../outbox.options.js';
import type { Publisher, Rejection } from '../publishers/publisher.js';
import { callMethod } from './call-method.js';
import { failAll, type Consumer, type Outcome, type DeliveryFailure } from './consumer.js';

const ON_BY_DEFAULT = { circuitBreaker: {}, timeout: { attempt: 10_000 } };
const CLOSE_TIMEOUT = 3000;
const logger = new Logger('Outbox');

/** A publisher, behind a breaker and a timeout that `policies[name]` can tune. */
export class PublisherConsumer implements Consumer {
  readonly takesBatches: boolean = true;
  readonly name: string;
  readonly topics: readonly string[];
  readonly concurrency: number;
  private readonly publisher: Publisher;
  private readonly pipeline: Pipeline;
  private readonly shutdown = new AbortController();
  private readonly calls = new Set<Promise<unknown>>();

  constructor(
    givenName: string,
    { topics, concurrency, publisher }: PublisherSettings,
    private readonly runtime: Runtime,
  ) {
    const path = FOR_ROOT.at('publishers').at(givenName);
    const name = storedName(givenName, path);
    this.name = name;
    this.topics = topics;
    this.concurrency = concurrency;
    this.publisher = publisher;
    this.pipeline = new Pipeline(
      { method: `Publisher(${name})`, name, uses: useConfigured(name, {}, path, ON_BY_DEFAULT) },
      {
        callerSignal: () => this.shutdown.signal,
        // A list of its own: what it took out of ours before it failed would count as delivered.
        invoke: (_instance, [messages], { signal }) =>
          callMethod(publisher, 'publish', [[...(messages as Message[])], signal]),
      },
    );
    runtime.add([this.pipeline]);
  }

  get paused(): boolean {
    return this.circuit?.refuses ?? false;
  }

  async prepare(): Promise<void> {
    await this.publisher.prepare?.();
  }

  async consume(messages: readonly Message[]): Promise<Outcome> {
    // A refusal would put them off for up to a minute, just as the broker comes back.
    while (this.calls.size > 0 && this.circuit?.state === 'half-open' && this.paused) {
      await within(ON_BY_DEFAULT.timeout.attempt, () => Promise.race(this.calls)).catch(() => {});
    }
    const call = callAsPromise(this.pipeline, undefined, [messages]);
    this.calls.add(call);
    try {
      const rejected = await call;
      return {
        failures: new Map((types.isSet(rejected) ? [...rejected] : [rejected ?? []].flat()).map(toFailureEntry)),
      };
    } catch (error) {
      // An outage is not the messages' fault.
      return failAll(messages, { error, cost: 'free' });
    } finally {
      this.calls.delete(call);
    }
  }

  /** It neither fails nor holds up the shutdown. */
  async close(): Promise<void> {
    if (this.shutdown.signal.aborted) return;
    this.shutdown.abort();
    await within(CLOSE_TIMEOUT, () => this.publisher.close?.()).catch((error: unknown) =>
      logger.warn(`The publisher ${show(this.name)} did not close: ${show(messageOf(error))}`),
    );
  }

  private get circuit(): Circuit | undefined {
    return this.pipeline.resolved?.policies.get(circuitBreakerPolicy)
      ? this.runtime.states.of(circuitBreakerPolicy).byName.get(this.name)?.unkeyed
      : undefined;
  }
}

function toFailureEntry(rejection: unknown): [string, DeliveryFailure] {
  const { id, reason = 'The publisher rejected it' } =
    typeof rejection === 'string' ? { id: rejection } : { ...(rejection as Rejection) };
  return [id, { error: new Error(reason), cost: 'attempt' }];
}
