import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it, jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  Bulkhead,
  CircuitBreaker,
  Hedge,
  RateLimit,
  ResilienceEvents,
  ResilienceService,
  Resilient,
  Retry,
  Returns,
  Timeout,
  UsePolicy,
} from 'nestjs-breakwater';
import { startApp } from '../support/app.js';
import { after, emits, fails, hangs, KINDS, STREAM_KINDS, succeeds } from '../support/dependency.js';
import { httpError, protect, type Protected } from '../support/protect.js';
import { advance, sleep, useFakeTime } from '../support/time.js';

const hedge = (options = {}) => Hedge({ after: 100, budget: false, ...options });
const skips = (app: Protected) => app.eventsOf('hedge-skipped').map(({ reason }) => reason);

describe.each(KINDS)('%s', (kind) => {
  it('does not hedge an attempt that answers in time', async () => {
    const app = await protect(kind, [hedge()]);
    const caller = await app.callThat(after(99, succeeds()));
    await advance(99);
    expect(jest.getTimerCount()).toBe(0);
    expect([caller.result, app.attempts.length]).toEqual([['ok'], 1]);
  });

  it('hedges the very first call, takes the first success and cancels the other attempt', async () => {
    const app = await protect(kind, [Hedge({ after: '100ms' }), CircuitBreaker()]);
    const caller = await app.callThat(hangs, after(10, succeeds('hedge')));
    await advance(110);

    expect(caller.result).toEqual(['hedge']);
    expect(app.attempts.map(({ signal }) => signal.aborted)).toEqual([true, false]);
    expect(app.events).toMatchObject([
      { type: 'hedge', attempt: 2, delayMs: 100 },
      { type: 'hedge-won', attempt: 2 },
      { type: 'success', attempts: 2 },
    ]);
    expect(app.breaker.snapshot()).toMatchObject({ calls: 1, failures: 0 });
  });

  it('cancels the hedge when the first attempt wins', async () => {
    const app = await protect(kind, [hedge()]);
    const caller = await app.callThat(after(150, succeeds('first')), hangs);
    await advance(150);
    expect(caller.result).toEqual(['first']);
    expect(app.attempts.map(({ signal }) => signal.aborted)).toEqual([false, true]);
    expect(app.eventsOf('hedge-won')).toEqual([]);
  });

  it.each([
    ['the first attempt fails', after(120, fails()), after(50, succeeds())],
    ['the hedge fails', after(150, succeeds()), fails()],
    ['the hedge gets a conflict', after(150, succeeds()), fails(httpError(409))],
  ])('waits for the other attempt when %s', async (_, first, second) => {
    const app = await protect(kind, [hedge({ attempts: 3, after: 110 })]);
    const caller = await app.callThat(first, second);
    await advance(1000);
    expect([caller.result, app.attempts.length]).toEqual([['ok'], 2]);
  });

  it('fails as the first attempt did when all fail, and counts one failure', async () => {
    const app = await protect(kind, [hedge(), CircuitBreaker()]);
    const error = new Error('first');
    const caller = await app.callThat(after(120, fails(error)), after(50, fails()));
    await advance(149);
    expect(caller.status).toBe('pending');
    await advance(1);
    expect(caller.error).toBe(error);
    expect(app.breaker.snapshot()).toMatchObject({ calls: 1, failures: 1 });
  });

  it('is one attempt to a retry', async () => {
    const app = await protect(kind, [Retry({ attempts: 2, backoff: 0 }), hedge()]);
    await app.callThat(after(150, fails()));
    await advance(1000);
    expect(app.attempts).toHaveLength(4);
    expect(app.eventsOf('retry')).toMatchObject([{ attempt: 1 }]);
    expect(app.eventsOf('hedge')).toMatchObject([{ attempt: 2 }, { attempt: 4 }]);
    expect(app.eventsOf('failure')).toMatchObject([{ attempts: 4 }]);
  });

  it('gives each attempt its own timeout', async () => {
    const app = await protect(kind, [hedge(), Timeout(150)]);
    const caller = await app.callThat(hangs, after(140, succeeds()));
    await advance(240);
    expect(caller.result).toEqual(['ok']);
  });

  it('cancels all attempts at the total timeout, which counts', async () => {
    const app = await protect(kind, [Hedge({ after: 100, attempts: 3 }), Timeout({ total: 500 }), CircuitBreaker()]);
    const caller = await app.call();
    await advance(500);
    expect(app.dependency.gaps).toEqual([100, 100]);
    expect(caller.error).toMatchObject({ code: 'TIMEOUT' });
    expect(app.attempts.every(({ signal }) => signal.aborted)).toBe(true);
    expect(app.breaker.snapshot()).toMatchObject({ failures: 1 });
  });

  it('ends once if a listener aborts the call as its hedge starts or wins', async () => {
    const app = await protect(kind, [hedge()]);
    for (const type of ['hedge', 'hedge-won']) {
      const controller = new AbortController();
      app.get(ResilienceEvents).events$.subscribe((event) => event.type === type && controller.abort('stop'));
      app.dependency.does(hangs, succeeds());
      const caller = await app.call(undefined, controller.signal);
      await advance(100);
      expect([caller.error, caller.items]).toEqual(['stop', []]);
    }
    expect(app.eventsOf('ignored')).toHaveLength(2);
  });

  it('does not hedge a probe', async () => {
    const app = await protect(kind, [hedge(), CircuitBreaker({ consecutiveFailures: 1, recoveryTimeout: 1000 })]);
    await app.callThat(fails());
    await advance(2000);
    await app.callThat(hangs);
    await advance(500);
    expect([app.attempts.length, skips(app)]).toEqual([2, ['circuit']]);
  });

  it.each([0, 10_000])('leaves the first attempt alone when there is no token, with maxWait %i', async (maxWait) => {
    const limit = RateLimit({ limit: 1, per: 1000, maxWait });
    const app = await protect(kind, [hedge(), limit, Timeout({ total: 2000 }), CircuitBreaker()]);
    const caller = await app.callThat(after(1500, succeeds()));
    await advance(1500);
    expect([caller.result, app.attempts.length, skips(app)]).toEqual([['ok'], 1, ['rate-limit']]);
    expect((await app.callThat(succeeds())).result).toEqual(['ok']);
  });

  it('starts its wait when the first attempt has left the queue of the rate limit', async () => {
    const app = await protect(kind, [hedge({ after: 300 }), RateLimit({ limit: 1, per: 200, maxWait: 1000 })]);
    await app.callThat(succeeds(), hangs);
    await app.call();
    await advance(1000);
    expect(app.dependency.gaps).toEqual([200, 300]);
  });

  it('does not hedge when the bulkhead is full', async () => {
    const app = await protect(kind, [hedge(), Bulkhead({ maxConcurrent: 1 })]);
    await app.call();
    await advance(100);
    expect([app.attempts.length, skips(app)]).toEqual([1, ['bulkhead']]);
  });

  it('holds a slot for each attempt until its work has stopped', async () => {
    const app = await protect(kind, [hedge(), Bulkhead({ maxConcurrent: 2 })]);
    await app.call();
    await advance(100);
    expect((await app.call()).error).toMatchObject({ code: 'BULKHEAD_FULL' });

    app.attempts[0].succeed();
    await advance();
    const statuses = [(await app.call()).status, (await app.call()).status];
    // Only an Observable stops when it is cancelled.
    expect(statuses).toEqual(['pending', kind === 'observable' ? 'pending' : 'failed']);
  });

  it('runs a custom policy around each attempt', async () => {
    const seen: number[] = [];
    @Injectable()
    class Spy {
      intercept({ attempt }: any, next: any) {
        seen.push(attempt);
        return next();
      }
    }
    const module = { module: class Policies {}, providers: [Spy] };
    const app = await protect(kind, [hedge(), UsePolicy(Spy, { around: 'attempt' })], {}, { imports: [module] });
    const caller = await app.callThat(hangs, succeeds());
    await advance(100);
    expect([caller.result, seen]).toEqual([['ok'], [1, 2]]);
  });
});

describe.each(STREAM_KINDS)('a stream: %s', (kind) => {
  it('stays with the attempt that sent the first item', async () => {
    const app = await protect(kind, [hedge({ attempts: 3 })]);
    const caller = await app.callThat(hangs, emits('a'));
    await advance(1000);
    app.attempts[0].succeed('late');
    app.attempts[1].emit('b');
    app.attempts[1].fail('broke');
    await advance();
    expect([caller.items, caller.error, app.attempts.length]).toEqual([['a', 'b'], 'broke', 2]);
    expect(app.attempts[0].closed).toBe(true);
  });

  it('is won by the item that matches startsAt', async () => {
    const app = await protect(kind, [hedge(), Retry({ startsAt: (item) => item === 'text' })]);
    const caller = await app.callThat(emits('hello 1'), emits('hello 2'));
    await advance(100);
    app.attempts[1].succeed('text');
    await advance();
    expect(caller.result).toEqual(['hello 2', 'text']);
  });

  it.each([
    ['before', hangs, 'ignored'],
    ['after', emits('a'), 'success'],
  ])('closes all attempts when its consumer leaves %s the first item', async (_, second, outcome) => {
    const app = await protect(kind, [hedge()]);
    const caller = await app.callThat(hangs, second);
    await advance(100);
    caller.leave();
    await advance();
    expect(app.attempts.map(({ closed }) => closed)).toEqual([true, true]);
    expect(app.events.at(-1)!.type).toBe(outcome);
  });
});

it('hedges a promise of a stream, and closes the stream that comes too late', async () => {
  const closed: number[] = [];
  @Injectable()
  class Model {
    runs = 0;

    @Hedge({ after: 100 })
    @Returns('promise-of-stream')
    async chat() {
      const run = ++this.runs;
      await sleep(run === 1 ? 500 : 10);
      const iterator = { next: async () => ({ value: run }), return: async () => ({ done: closed.push(run) > 0 }) };
      return { [Symbol.asyncIterator]: () => iterator } as any;
    }
  }
  const app = await startApp([Model]);
  useFakeTime();
  const stream = app.get(Model).chat();
  await advance(500);
  expect([(await (await stream).next()).value, closed]).toEqual([2, [1]]);
});

it('frees the bodies of responses that lose or fail, but not of the one that the caller gets', async () => {
  const app = await protect('promise', [hedge(), Retry({ attempts: 1, failOn: ({ ok }) => !ok })]);
  for (const [statuses, delivered] of [
    [[200, 200], 0],
    [[500, 200], 1],
    [[500, 500], 0],
  ] as const) {
    const responses = statuses.map((status) => new Response('body', { status }));
    const caller = await app.callThat(after(120, succeeds(responses[0])), after(50, succeeds(responses[1])));
    await advance(150);
    expect(caller.items[0]).toBe(responses[delivered]);
    expect(responses.map(({ bodyUsed }) => bodyUsed)).toEqual([delivered !== 0, delivered !== 1]);
  }
});

it('runs a hedge in the async context of its caller', async () => {
  const storage = new AsyncLocalStorage<string>();
  const app = await protect('promise', [hedge({ after: 1 })]);
  // Fake timers carry no async context.
  jest.useRealTimers();
  // By caller, since a timer that fires late waits for pending I/O, and the other hedge may then pass it.
  const seen: Record<string, unknown[]> = { ann: [], bob: [] };
  app.dependency.does((attempt) => seen[attempt.argument as string].push(storage.getStore()) > 1 && attempt.succeed());
  await Promise.all(['ann', 'bob'].map((user) => storage.run(user, () => app.client.run(user))));
  expect(seen).toEqual({ ann: ['ann', 'ann'], bob: ['bob', 'bob'] });
});

describe('the percentile', () => {
  async function answerIn(app: Protected, count: number, ms: number) {
    await app.repeat(count, after(ms, succeeds()));
    await advance(ms);
  }

  it('starts no hedge before 20 answers, and then waits a little longer than they took', async () => {
    const app = await protect('promise', [Hedge()]);
    await answerIn(app, 19, 100);
    await app.callThat(hangs);
    await advance(60_000);
    expect(app.eventsOf('hedge')).toEqual([]);

    await answerIn(app, 1, 100);
    await app.callThat(hangs);
    await advance(200);
    expect(app.eventsOf('hedge')).toMatchObject([{ delayMs: 104 }]);
  });

  it('is not lowered by quick failures', async () => {
    const app = await protect('promise', [Hedge({ after: ' P50 ' })]);
    await answerIn(app, 20, 100);
    await app.repeat(100, fails());
    await app.callThat(hangs);
    await advance(200);
    expect(app.eventsOf('hedge')).toMatchObject([{ delayMs: 104 }]);
  });
});

describe('the budget', () => {
  it.each<[any, number]>([
    [undefined, 10],
    [0, 0],
    ['25%', 25],
    [{ percent: 20, reserve: 5 }, 25],
    ['off', 100],
  ])('of %j allows %i hedges for 100 slow calls', async (budget, hedges) => {
    const app = await protect('promise', [Hedge({ after: 100, budget })]);
    await app.repeat(100, hangs);
    await advance(100);
    expect([app.attempts.length - 100, skips(app).length]).toEqual([hedges, 100 - hedges]);
  });

  it('does not add its savings to the share of many slow calls at once', async () => {
    const app = await protect('promise', [Hedge({ after: 100 })]);
    await app.repeat(100, succeeds());
    await app.repeat(150, hangs);
    await advance(100);
    expect(app.eventsOf('hedge')).toHaveLength(15);
  });

  it('earns nothing from retries', async () => {
    const app = await protect('promise', [Hedge({ after: 100 }), Retry({ backoff: 0, budget: false })]);
    await app.repeat(100, after(150, fails()));
    await advance(1000);
    expect(app.eventsOf('hedge')).toHaveLength(10);
  });
});

describe('options', () => {
  it('come from defaults, policies and reconfigure', async () => {
    const app = await protect('promise', [Resilient('search')], {
      defaults: { hedge: { budget: false } },
      policies: { search: { hedge: { after: 100 } } },
    });
    const resilience = app.get(ResilienceService);
    for (const hedge of [{}, { after: '50' }, false, { attempts: 1 }]) {
      resilience.reconfigure('search', { hedge });
      await app.call();
      await advance(1000);
    }
    expect(app.eventsOf('hedge').map(({ delayMs }) => delayMs)).toEqual([100, 50]);
  });

  it('apply to execute, which numbers the attempts', async () => {
    const app = await startApp([], { policies: { search: { hedge: { after: 0 } } } });
    const work = ({ attempt }: any) => (attempt === 1 ? new Promise(() => {}) : attempt);
    expect(await app.get(ResilienceService).execute('search', work)).toBe(2);
  });

  it.each<[object, RegExp]>([
    [{ after: 'p100' }, /after is "p100". Use a duration such as '50ms', or a percentile/],
    [{ after: -1 }, /after is -1/],
    [{ attempts: 0 }, /attempts is 0. Use a whole number from 1 to 10/],
    [{ budget: 0.1 }, /budget is 0.1. Use a percentage/],
    [{ delay: 5 }, /delay: unknown option/],
  ])('refuse %j', (options, message) => expect(protect('promise', [Hedge(options)])).rejects.toThrow(message));
});
