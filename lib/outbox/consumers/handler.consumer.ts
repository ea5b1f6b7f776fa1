import type { ModulesContainer } from '@nestjs/core';
import { isDeepStrictEqual } from 'node:util';
import { isObservable } from 'rxjs';
import type { Delays } from '../../call/time/backoff.js';
import type { Transaction } from '../../database/engine.js';
import { storedName } from '../../database/stored-text.js';
import { OptionPath, show } from '../../options/option-path.js';
import { shape } from '../../options/shapes.js';
import type { ActivePolicies } from '../../pipeline/active-policies.js';
import { pipelineOf } from '../../pipeline/binding/operation-for.js';
import { classNameOf, methodOf } from '../../pipeline/decorated-method.js';
import type { Runtime } from '../../pipeline/runtime.js';
import { MessageRejectedError, type Message } from '../message.js';
import { concurrency, DEFAULT_CONCURRENCY, retrySettings, topics, type RetrySettings } from '../outbox.options.js';
import { matches } from '../topic-pattern.js';
import { applyMethod, runToEnd } from './call-method.js';
import { failAll, type Consumer, type Outcome } from './consumer.js';
import { DurableMethod } from './durable-method.js';
import { handlersOf } from './on-message.decorator.js';
import { providedClasses } from './providers.js';

interface Handler {
  readonly path: OptionPath;
  readonly topics: readonly string[];
  readonly concurrency: number | undefined;
  readonly retry: (RetrySettings & { readonly written: unknown }) | undefined;
  readonly instance: object;
  readonly key: string | symbol;
  /** Set if it has our decorators. */
  readonly method: DurableMethod | undefined;
}

const readOptions = shape({ consumer: storedName, concurrency, retry: retrySettings });

export function findHandlers(modules: ModulesContainer, runtime: Runtime): Consumer[] {
  const byConsumer = new Map<string, Handler[]>();
  for (const { prototype, singleton } of providedClasses(modules)) {
    for (const use of handlersOf(prototype)) {
      const { key, options = {} } = use;
      const path = new OptionPath(`@OnMessage on ${classNameOf(prototype)}.${String(key)}`);
      const { consumer, concurrency, retry } = readOptions(options, path);
      if (!consumer)
        throw path.at('consumer').error('it is not set. Give a name that outlives a renaming of the method');
      const instance = singleton(path);
      const pipeline = pipelineOf(instance, key);
      const handler = {
        path,
        topics: topics(use.topics, path.at('topics')),
        concurrency,
        retry: retry && { ...retry, written: (options as { retry: unknown }).retry },
        instance,
        key,
        method: pipeline && new DurableMethod(pipeline, runtime),
      };
      pipeline?.enforce((policies) => refuseUnsafePolicies(handler, policies));
      byConsumer.set(consumer, [...(byConsumer.get(consumer) ?? []), handler]);
    }
  }
  return [...byConsumer].map(([name, handlers]) => new HandlerConsumer(name, handlers));
}

function refuseUnsafePolicies({ instance, key, path }: Handler, policies: ActivePolicies): void {
  const deferring = policies.with('defers')?.decorator;
  if (deferring) {
    throw path.error(
      `under @${deferring} its message would count as delivered before the work is ` +
        'done. Remove that: the relay runs it in the background, and tries again',
    );
  }
  if (!methodOf(instance, key)!.takesArgumentAt(1)) return;
  const overlapping = policies.with('overlaps')?.decorator;
  if (overlapping) {
    throw path.error(
      `it takes tx, and under @${overlapping} two attempts would write to that transaction at once. ` +
        `Move @${overlapping} to the method that makes the remote call`,
    );
  }
  const sharing = policies.with('shares')?.decorator;
  if (sharing) {
    throw path.error(
      `it takes tx, and under @${sharing} a message would count as delivered by the writes of another, which may ` +
        `still roll back. Move @${sharing} to the method that makes the remote call`,
    );
  }
  const repeating = policies.with('repeats')?.decorator;
  if (repeating) {
    throw path.error(
      `it takes tx and is retried, or may be, under @${repeating}. The writes of a failed try would commit with those ` +
        `of the next. Leave retries to the relay, or move @${repeating} to the method that makes the remote call`,
    );
  }
  const recovering = policies.with('recovers')?.decorator;
  if (recovering) {
    throw path.error(
      'it takes tx and has a fallback, so the writes of a failed try would commit with its answer. ' +
        `Move @${recovering} to the method that makes the remote call`,
    );
  }
}

/** The handlers with one name. A message goes to the one that names its topic, else to the longest pattern that fits. */
class HandlerConsumer implements Consumer {
  readonly topics: readonly string[];
  readonly concurrency: number;
  readonly attempts: number | undefined;
  readonly delays: Delays | undefined;
  private readonly exact = new Map<string, Handler>();
  private readonly wildcards: readonly (readonly [string, Handler])[];

  constructor(
    readonly name: string,
    handlers: readonly Handler[],
  ) {
    for (const handler of handlers) {
      for (const topic of new Set(handler.topics)) {
        const conflict = this.exact.get(topic)?.path.toString();
        if (conflict)
          throw handler.path.error(`${conflict} takes ${show(topic)} for ${show(name)} too. Use two consumers`);
        this.exact.set(topic, handler);
      }
    }
    this.topics = [...this.exact.keys()];
    this.wildcards = [...this.exact].filter(([topic]) => topic.includes('*')).sort(([a], [b]) => b.length - a.length);
    const limits = handlers.flatMap((handler) => handler.concurrency ?? []);
    this.concurrency = limits.length > 0 ? Math.min(...limits) : DEFAULT_CONCURRENCY;

    const [first, ...others] = handlers.filter(({ retry }) => retry);
    const other = others.find(({ retry }) => !isDeepStrictEqual(retry!.written, first!.retry!.written));
    if (other)
      throw other.path.at('retry').error(`${first!.path.toString()} gives ${show(name)} another. Give it once`);
    this.attempts = first?.retry!.attempts;
    this.delays = first?.retry!.delays;
  }

  async consume(messages: readonly Message[], tx: Transaction): Promise<Outcome | undefined> {
    const { topic } = messages[0]!;
    const { instance, key, method } =
      this.exact.get(topic) ?? this.wildcards.find(([pattern]) => matches(topic, pattern))![1];
    const run = method?.begin(messages[0]!);
    try {
      // Not `callMethod`: promises are most of the cost of a delivery.
      const result = await applyMethod(instance, key, [messages[0], tx]);
      const value = isObservable(result) ? await runToEnd(result) : result;
      return void method?.requireSuccess(value, run);
    } catch (error) {
      if (error instanceof MessageRejectedError) return failAll(messages, { error, cost: 'final' });
      throw error;
    }
  }
}
