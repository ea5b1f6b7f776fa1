import { describe, expect, it } from '@jest/globals';
import {
  Background,
  Bulkhead,
  CircuitBreaker,
  Coalesce,
  Fallback,
  Hedge,
  RateLimit,
  ResilienceEvents,
  ResilienceService,
  Retry,
  Signal,
  Timeout,
} from 'nestjs-breakwater';
import { getEventListeners } from 'node:events';
import { defer, of } from 'rxjs';
import { linkLateAbort } from '../../lib/call/late-abort.js';
import { startApp } from '../support/app.js';
import { after, Caller, fails, hangs, KINDS, succeeds, type Behaviour } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';

const timeLimit = () => new DOMException('Too slow', 'TimeoutError');
const once = () => Retry({ attempts: 1 });

describe("a caller's signal", () => {
  it('has one listener for all its calls, and cancels those that still run', async () => {
    const { call, attempts } = await protect('promise', [once()]);
    const controller = new AbortController();
    const callers = [];
    for (const id of [1, 2, 3]) callers.push(await call(id, controller.signal));
    expect(getEventListeners(controller.signal, 'abort')).toHaveLength(1);

    attempts[0]!.fail('down');
    await advance();
    controller.abort('enough');
    await advance();
    expect(callers.map(({ error }) => error)).toEqual(['down', 'enough', 'enough']);
    expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
  });

  it('uses no token if it is already aborted', async () => {
    const { call, callThat } = await protect('promise', [RateLimit({ limit: 1, per: '1m', maxWait: 0 })]);
    expect((await call(1, AbortSignal.abort('enough'))).error).toBe('enough');
    expect((await callThat(succeeds())).result).toEqual(['ok']);
  });

  it('does not stop background work', async () => {
    const { call, attempts } = await protect('promise', [Background() as never]);
    const caller = await call(1, AbortSignal.abort());
    await advance(1);
    expect(caller.status).toBe('done');
    expect(attempts.map(({ signal }) => signal.aborted)).toEqual([false]);
    attempts[0]!.succeed();
  });

  it('keeps the method from running if a callback aborts it', async () => {
    const controller = new AbortController();
    const key = () => void controller.abort('enough');
    const { call, attempts } = await protect('promise', [CircuitBreaker({ key })]);
    expect((await call(1, controller.signal)).error).toBe('enough');
    expect(attempts).toEqual([]);
  });

  it('wins over a fallback value if it aborts in the turn of the call', async () => {
    const app = await protect('promise', [Fallback({ value: 'spare' }), CircuitBreaker({ consecutiveFailures: 1 })]);
    await app.callThat(fails());
    const controller = new AbortController();
    const caller = new Caller('promise', app.client.run(1, controller.signal));
    controller.abort('enough');
    await advance();
    expect(caller.error).toBe('enough');
  });

  it.each([
    ['success', succeeds()],
    ['failure', fails()],
  ])('changes nothing if a listener of the %s aborts it', async (type, behaviour) => {
    const { call, dependency, get, events } = await protect('promise', [once()]);
    const controller = new AbortController();
    get(ResilienceEvents).events$.subscribe(() => controller.abort());
    dependency.does(behaviour);
    await call(1, controller.signal);
    expect(events.map((event) => event.type)).toEqual([type]);
  });
});

describe('an abort after the result', () => {
  it.each([
    ['an object', {}, once],
    ['null', null, once],
    ['a string', 'text', once],
    ['the result of a hedged call', {}, () => Hedge({ after: 50 })],
  ])('reaches the signal of the attempt that gave %s', async (_, result, policy) => {
    const { call, dependency } = await protect('promise', [policy()]);
    const controller = new AbortController();
    dependency.does(succeeds(result));
    expect((await call(1, controller.signal)).result).toEqual([result]);
    expect(dependency.latest.signal.aborted).toBe(false);
    controller.abort('enough');
    expect(dependency.latest.signal.reason).toBe('enough');
  });

  it('reaches the first call of a method whose return kind is unknown', async () => {
    class Files {
      @once()
      open(@Signal() signal?: AbortSignal): any {
        return Promise.resolve(signal);
      }
    }
    const { get } = await startApp([Files]);
    const controller = new AbortController();
    const signal = await get(Files).open(controller.signal);
    controller.abort('enough');
    expect(signal.reason).toBe('enough');
  });

  it('does not reach a stream that has ended', async () => {
    const { call, dependency } = await protect('observable', [once()]);
    const controller = new AbortController();
    dependency.does(succeeds());
    await call(1, controller.signal);
    controller.abort();
    expect(dependency.latest.signal.aborted).toBe(false);
  });

  it('is not needed by work that never read its signal', async () => {
    const { get } = await startApp([], { policies: { job: { retry: {} } } });
    const controller = new AbortController();
    expect(await get(ResilienceService).execute('job', () => 7, { signal: controller.signal })).toBe(7);
  });

  it('is passed on at once if it came while the result was on its way', () => {
    const attempt = new AbortController();
    linkLateAbort(AbortSignal.abort('enough'), attempt, {});
    expect(attempt.signal.reason).toBe('enough');
  });
});

describe("a caller's timeout", () => {
  it.each([
    ['one attempt', once],
    ['a hedged call', () => Hedge({ after: 500 })],
  ])('counts against %s that had all the time, and is not retried', async (_, policy) => {
    const { call, attempts, breaker } = await protect('promise', [CircuitBreaker(), policy()]);
    await advance(1000);
    const controller = new AbortController();
    await call(1, controller.signal);
    await advance(100);
    controller.abort(timeLimit());
    await advance(1000);
    expect([breaker.snapshot().failures, attempts.length]).toEqual([1, 1]);
  });

  it('is reported without a retry', async () => {
    const { call, events } = await protect('promise', [Retry({ backoff: 0 })]);
    const controller = new AbortController();
    await call(1, controller.signal);
    await advance(100);
    controller.abort(timeLimit());
    await advance();
    expect(events.map(({ type }) => type)).toEqual(['failure']);
  });
});

describe('a signal among the arguments', () => {
  const failsOnAbort: Behaviour = (attempt) => {
    const signal = attempt.argument as AbortSignal;
    signal.addEventListener('abort', () => attempt.fail(signal.reason));
  };
  const endsOnAbort: Behaviour = (attempt) =>
    (attempt.argument as AbortSignal).addEventListener('abort', () => attempt.end());

  it.each([
    ['promise', failsOnAbort, 'failed'],
    ['observable', endsOnAbort, 'done'],
  ] as const)('is not given to a second attempt after its timeout (%s)', async (kind, behaviour, status) => {
    const { call, dependency, breaker } = await protect(kind, [CircuitBreaker(), Retry({ backoff: 0 })]);
    const controller = new AbortController();
    dependency.does(behaviour);
    const caller = await call(controller.signal);
    await advance(100);
    controller.abort(timeLimit());
    await advance(100);
    expect([caller.status, dependency.attempts.length, breaker.snapshot().failures]).toEqual([status, 1, 1]);
  });

  class Search {
    readonly seen: any[][] = [];

    @Coalesce({ key: () => 'same' })
    async find(...args: unknown[]) {
      this.seen.push(args);
      await Promise.resolve();
    }
  }

  it('is replaced in an object without a prototype, next to a null argument', async () => {
    const search = (await startApp([Search])).get(Search);
    const { signal } = new AbortController();
    const options = Object.assign(Object.create(null), { signal, page: 2 });
    await Promise.all([search.find(null, options), search.find(null, options)]);
    expect(search.seen).toEqual([[null, { signal: expect.any(AbortSignal), page: 2 }]]);
    expect(search.seen[0]![1].signal).not.toBe(signal);
  });
});

describe('the clock and the slot of a call', () => {
  it('starts the attempt timeout after the wait in a queue', async () => {
    const bulkhead = Bulkhead({ maxConcurrent: 1, maxQueue: 1 });
    const { call, dependency } = await protect('promise', [bulkhead, Timeout(100)]);
    dependency.does(after(80, succeeds()));
    await call();
    const queued = await call();
    await advance(160);
    expect(queued.result).toEqual(['ok']);
  });

  it.each(KINDS)('frees the slot only when timed-out work has really ended (%s)', async (kind) => {
    const policies = [Bulkhead({ maxConcurrent: 1, maxQueue: 0 }), Retry({ attempts: 2, backoff: 10 }), Timeout(100)];
    const { call, callThat, attempts } = await protect(kind, policies);
    await callThat(after(105, fails()), hangs, succeeds());
    await advance(300);
    // An Observable has ended once it is unsubscribed.
    expect((await call()).result).toEqual(kind === 'observable' ? ['ok'] : 'failed');
    attempts[1]!.fail();
    await advance();
    expect((await call()).result).toEqual(['ok']);
  });

  it('does not start a stream that the method itself has cancelled', async () => {
    const controller = new AbortController();
    let subscriptions = 0;
    class Feed {
      @once()
      read(@Signal() _signal?: AbortSignal): any {
        if (this.known) controller.abort('enough');
        return defer(() => of(++subscriptions));
      }
      known = false;
    }
    const feed = (await startApp([Feed])).get(Feed);
    useFakeTime();
    feed.read();
    feed.known = true;
    const caller = new Caller('observable', feed.read(controller.signal));
    await advance();
    expect([caller.error, subscriptions]).toEqual(['enough', 0]);
  });
});
