import { describe, expect, it, jest } from '@jest/globals';
import { Bulkhead, CircuitBreaker, RateLimit, ResilienceService, Retry } from 'nestjs-breakwater';
import type { RateLimitedError, RateLimitOptions } from 'nestjs-breakwater';
import { tunableOptions } from '../../lib/admin/tuning.js';
import { Runtime } from '../../lib/pipeline/runtime.js';
import { rateLimitPolicy } from '../../lib/policies/rate-limit/rate-limit.policy.js';
import type { TestApp } from '../support/app.js';
import { fails, hangs, STREAM_KINDS, succeeds, type Caller } from '../support/dependency.js';
import { httpError, protect } from '../support/protect.js';
import { advance } from '../support/time.js';

const itself = (value: any) => value;
const statuses = (callers: Caller[]) => callers.map(({ status }) => status);
const oneASecond = { name: 'api', limit: 1, per: '1s' };
const tokens = { name: 'api', limit: 100, per: '100s', cost: itself, actualCost: itself };
const snapshot = (app: TestApp) => app.get(Runtime).states.of(rateLimitPolicy).byName.get('api')!.snapshot();
const reconfigure = (app: TestApp, rateLimit: RateLimitOptions) =>
  app.get(ResilienceService).reconfigure('api', { rateLimit });

describe('a refusal', () => {
  it('names the limit for the log, and not for the client', async () => {
    const app = await protect('promise', [RateLimit(oneASecond)]);
    const error = (await app.repeat(2, succeeds()))[1].error as RateLimitedError;
    expect(error.message).toBe('Client.run: rate limit "api" is reached');
    expect(error.getResponse().message).toBe('Too many requests. Try again later.');
  });

  it.each([{ burst: 5 }, { cost: () => 0 }])('is final for a limit of 0, also with %o', async (options) => {
    const app = await protect('promise', [RateLimit({ ...oneASecond, limit: () => 0, ...options })]);
    expect((await app.call()).error).toMatchObject({
      message: 'Client.run: rate limit "api" is 0 for this call',
      retryAfterMs: undefined,
    });
  });
});

describe('a limit function', () => {
  it.each([
    [-1, '-1'],
    [1.5, '1.5'],
    ['a secret', 'a value of type string'],
  ])('fails the call when it returns %p', async (limit, shown) => {
    const app = await protect('promise', [RateLimit({ ...oneASecond, limit: itself })]);
    expect(String((await app.call(limit)).error)).toContain(
      `limit: returned ${shown}. Return a whole number of at least 0, or Infinity`,
    );
  });

  it('gives the extra tokens of a larger plan again once the bucket has been full', async () => {
    const app = await protect('promise', [RateLimit({ ...oneASecond, limit: itself })]);
    await app.repeat(1, succeeds(), 5);
    await app.call(2);
    await advance(1000);
    await app.call(5);
    expect(snapshot(app).available).toBe(4);
  });

  it('shows its latest result, and 0 before the first call', async () => {
    const app = await protect('promise', [RateLimit({ ...oneASecond, limit: itself })]);
    expect(snapshot(app)).toMatchObject({ variable: true, limit: 0, burst: 0, available: 0 });
    await app.call(7);
    expect(snapshot(app)).toMatchObject({ variable: true, limit: 7, burst: 7, available: 6 });
  });

  it('keeps the plan of a bucket when another option changes', async () => {
    const app = await protect('promise', [RateLimit({ ...oneASecond, limit: itself })]);
    await app.call(7);
    reconfigure(app, { maxWait: '1s' });
    expect(snapshot(app)).toMatchObject({ limit: 7, available: 6 });
  });
});

describe('actualCost', () => {
  it.each([undefined, null])('keeps the estimate with %p, and logs nothing', async (answer) => {
    const app = await protect('promise', [RateLimit({ ...tokens, actualCost: () => answer })]);
    await app.repeat(1, succeeds(), 30);
    expect([snapshot(app).available, app.logs.texts('error')]).toEqual([70, []]);
  });

  it.each(STREAM_KINDS)('keeps the estimate of a stream without items: %s', async (kind) => {
    const app = await protect(kind, [RateLimit({ ...tokens, actualCost: () => 0 })]);
    await app.repeat(1, (attempt) => attempt.end(), 30);
    expect(snapshot(app).available).toBe(70);
  });

  // The bucket has earned back all but 10 tokens of the first two calls, and all but 15 of the first three.
  it.each([
    ['the first and then the third', [0, 30], [2, 30], 50],
    ['the third and then the first', [2, 30], [0, 30], 50],
    ['the first and then the second', [0, 30], [1, 30], 45],
    ['much of the third and then the first', [2, 8], [0, 30], 50],
    ['little of the third and then the first', [2, 2], [0, 30], 47],
    ['little of the third and then the second', [2, 2], [1, 30], 47],
  ])('refunds no token twice for calls that overlap: %s', async (_, earlier, later, available) => {
    const app = await protect('promise', [RateLimit(tokens)]);
    await app.repeat(2, hangs, 30);
    await advance(50_000);
    await app.call(30);
    await advance(25_000);
    await app.call(50);
    for (const [index, unused] of [earlier, later]) {
      app.attempts[index].succeed(30 - unused);
      await advance();
    }
    expect(snapshot(app).available).toBe(available);
  });

  it('does not let an old refund cancel the extra cost of another call', async () => {
    const app = await protect('promise', [RateLimit(tokens)]);
    await app.repeat(2, hangs, 30);
    await advance(60_000);
    app.attempts[1].succeed(80);
    app.attempts[0].succeed(0);
    await advance();
    expect(snapshot(app).available).toBe(50);
  });

  it('refuses at once the waiters that an extra cost would keep past maxWait', async () => {
    const app = await protect('promise', [RateLimit({ ...tokens, maxWait: '10s' })]);
    await app.call(100);
    const waiter = await app.call(5);
    app.attempts[0].succeed(120);
    await advance();
    expect(waiter.error).toMatchObject({ retryAfterMs: 25_000 });
  });
});

describe('the queue', () => {
  it('counts its waiters, in the snapshot and in the time to come back', async () => {
    const app = await protect('promise', [RateLimit({ ...oneASecond, maxWait: '1m', maxQueue: 2 })]);
    await app.repeat(3, succeeds());
    expect(snapshot(app)).toMatchObject({ queued: 2, variable: false });
    await advance(1000);
    expect(snapshot(app).queued).toBe(1);
    expect((await app.repeat(2, succeeds()))[1].error).toMatchObject({ retryAfterMs: 3000 });
  });

  it('keeps the process alive for a waiter', async () => {
    const app = await protect('promise', [RateLimit({ ...oneASecond, maxWait: '1m' })]);
    const setTimer = jest.spyOn(globalThis, 'setTimeout');
    await app.repeat(2, succeeds());
    const timers = setTimer.mock.results.map(({ value }) => value as NodeJS.Timeout);
    setTimer.mockRestore();
    expect(timers.map((timer) => timer.hasRef())).toEqual([true]);
  });

  it.each([
    [{ maxWait: 1000 }, 'pending'],
    [{ maxWait: 999 }, 'failed'],
    [{ limit: 2, maxWait: 500 }, 'pending'],
  ])('after a change to %o, has a waiter of one second %s', async (change, status) => {
    const app = await protect('promise', [RateLimit({ ...oneASecond, maxWait: '1m' })]);
    const [, waiter] = await app.repeat(2, succeeds());
    reconfigure(app, change);
    await advance();
    expect(waiter.status).toBe(status);
  });

  it.each([
    [10_500, 'done'],
    [10_499, 'failed'],
  ])('counts the wait for one limit against a maxWait of %i of the next: %s', async (maxWait, status) => {
    const app = await protect('promise', [
      RateLimit({ ...oneASecond, maxWait }),
      RateLimit({ name: 'user', limit: 1, per: '10s', maxWait: '1m', key: itself }),
    ]);
    await advance(60_000);
    const [, waiter] = await app.repeat(2, succeeds(), 'ann');
    await advance(9500);
    await app.call('bob');
    await advance(1000);
    expect(waiter.status).toBe(status);
  });

  it('starts a first attempt that the breaker admitted before it opened', async () => {
    const limit = RateLimit({ ...oneASecond, maxWait: '1s' });
    const app = await protect('promise', [CircuitBreaker({ consecutiveFailures: 1 }), limit]);
    await app.repeat(2, hangs);
    app.attempts[0].fail();
    await advance(1000);
    expect(app.attempts).toHaveLength(2);
  });
});

describe('an attempt that is never made', () => {
  it('costs no token when a bulkhead refuses it', async () => {
    const app = await protect('promise', [RateLimit({ ...oneASecond, limit: 5 }), Bulkhead({ maxConcurrent: 1 })]);
    expect(statuses(await app.repeat(2, hangs))).toEqual(['pending', 'failed']);
    expect(snapshot(app).available).toBe(4);
  });

  it.each([
    ['is refunded to the quota when its caller gives up', 0, 1],
    ['is not refunded to a quota that has been full since', 1, 0],
  ])('%s', async (_, laterCalls, available) => {
    const app = await protect('promise', [
      RateLimit({ ...oneASecond, inbound: true }),
      RateLimit({ name: 'provider', limit: 1, per: '1m', maxWait: '1h' }),
    ]);
    const controller = new AbortController();
    await app.callThat(succeeds());
    await advance(1000);
    await app.call('quitter', controller.signal);
    await advance(laterCalls * 1000);
    await app.repeat(laterCalls, succeeds());
    controller.abort();
    await advance();
    expect(snapshot(app).available).toBe(available);
  });
});

describe('pauseOnRetryAfter', () => {
  const throttled = fails(httpError(429, { 'retry-after': '2' }));

  it('is off by default', async () => {
    const app = await protect('promise', [RateLimit({ ...oneASecond, limit: 2 })]);
    await app.callThat(throttled, succeeds());
    expect((await app.call()).status).toBe('done');
  });

  it('refills at the usual rate during the pause', async () => {
    const app = await protect('promise', [RateLimit({ ...tokens, pauseOnRetryAfter: true })]);
    await app.repeat(1, throttled, 100);
    expect((await app.call(5)).error).toMatchObject({ retryAfterMs: 5000 });
    await advance(1000);
    expect((await app.call(5)).error).toMatchObject({ retryAfterMs: 4000 });
  });

  it.each([
    [true, 'done'],
    [false, 'failed'],
  ])('%p: a retry that is a little early is %s, and a first attempt never waits', async (pauseOnRetryAfter, status) => {
    const app = await protect('promise', [
      Retry({ attempts: 2, backoff: 1 }),
      RateLimit({ limit: 1, per: 40, pauseOnRetryAfter }),
    ]);
    const retried = await app.callThat(fails(), succeeds());
    expect((await app.call()).status).toBe('failed');
    await advance(40);
    expect(retried.status).toBe(status);
  });
});

it('offers a fixed limit to operators for tuning', async () => {
  const app = await protect('promise', [RateLimit({ ...oneASecond, limit: 7 })]);
  expect(tunableOptions(app.get(Runtime), 'api')).toMatchObject([{ option: 'limit', current: [7], perMs: 1000 }]);
});
