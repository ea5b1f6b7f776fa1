import type { ModulesContainer } from '@nestjs/core';
import { callAsPromise } from '../../call/callers/fast.call.js';
import type { Database } from '../../database/database.js';
import { storedName } from '../../database/stored-text.js';
import { OptionPath } from '../../options/option-path.js';
import { operationFor } from '../../pipeline/binding/operation-for.js';
import { classNameOf, methodsOf } from '../../pipeline/decorated-method.js';
import { Pipeline } from '../../pipeline/pipeline.js';
import type { Runtime } from '../../pipeline/runtime.js';
import { retryLaterPolicy } from '../../policies/retry-later/retry-later.policy.js';
import type { CallStore, StoredCalls } from '../../policies/retry-later/stored-calls.js';
import { INTERNAL, internalMessage, type Message } from '../message.js';
import type { MessageStore } from '../store/messages.js';
import { isRefusal, failAll, toDeliveryFailure, type Consumer, type Outcome } from './consumer.js';
import { DurableMethod } from './durable-method.js';
import { providedClasses } from './providers.js';
import { packArguments, unpackArguments } from './stored-arguments.js';

/** Lower than a handler's: the dependency has only just come back. */
const CONCURRENCY = 10;

const topicOf = (name: string): string => `${INTERNAL}retry-later:${name}`;

export function callStoreOn(database: Database, messages: MessageStore): CallStore {
  return {
    pack: packArguments,
    save: (name, packed) => messages.add(database, [internalMessage(topicOf(name), undefined, packed)]),
  };
}

export function findStoredCalls(modules: ModulesContainer, runtime: Runtime, database: Database): Consumer[] {
  const storedCalls = runtime.states.of(retryLaterPolicy);
  return providedClasses(modules).flatMap(({ prototype, singleton }) =>
    methodsOf(prototype)
      .filter(({ decorators }) => decorators.some(({ decorator }) => decorator === retryLaterPolicy.decorator))
      .flatMap((method) => {
        const instance = singleton(new OptionPath(`@RetryLater on ${classNameOf(prototype)}.${String(method.key)}`));
        const pipeline = operationFor(instance, method);
        if (!(pipeline instanceof Pipeline)) return [];
        return [new StoredCallConsumer(new DurableMethod(pipeline, runtime), instance, storedCalls, database)];
      }),
  );
}

/** Makes the stored calls of one method again, through the policies below `@RetryLater`. */
class StoredCallConsumer implements Consumer {
  readonly concurrency = CONCURRENCY;
  readonly name: string;
  readonly topics: readonly string[];

  constructor(
    private readonly method: DurableMethod,
    private readonly instance: object,
    private readonly storedCalls: StoredCalls,
    private readonly database: Database,
  ) {
    const { name, path } = method.pipeline.resolved!.policies.get(retryLaterPolicy)!.settings;
    this.name = storedName(name, path.at('name'));
    this.topics = [topicOf(this.name)];
  }

  async consume(messages: readonly Message[]): Promise<Outcome | void> {
    const { method } = this;
    const { pipeline } = method;
    const replay = {
      chain: this.storedCalls.replays.get(this.name)!,
      tracksContext: pipeline.tracksContext,
      detectsReentry: pipeline.detectsReentry,
      callerSignal: () => undefined,
      invoke: pipeline.invoke.bind(pipeline),
    };
    const run = method.begin(replay, replay);
    try {
      const args = unpackArguments(messages[0]!.payload);
      // As at the first call, the method's transactions are its own: none stays open across its remote call.
      method.requireSuccess(await this.database.outside(() => callAsPromise(replay, this.instance, args)), run);
    } catch (error) {
      // The dependency has answered, and said no. It would say so again.
      const rejected = !isRefusal(error) && pipeline.resolved?.classifier.isRejection(error);
      return failAll(messages, rejected ? { error, cost: 'final' } : toDeliveryFailure(error));
    }
  }
}
