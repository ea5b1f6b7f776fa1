import { describe, expect, it, jest } from '@jest/globals';
import { CallTimeoutError, Hedge, RateLimit, ResilienceService, Retry, Timeout } from 'nestjs-breakwater';
import { after, fails, hangs, succeeds } from '../support/dependency.js';
import { httpError, protect } from '../support/protect.js';
import { advance } from '../support/time.js';

const throttled = (seconds: number) => httpError(503, { 'retry-after': String(seconds) });

describe('the budget', () => {
  it('allows its share of all calls, and follows reconfigure', async () => {
    const budget = { percent: 50, reserve: 0 };
    const app = await protect('promise', [Retry({ name: 'crm', attempts: 10, backoff: 1, budget })]);
    await app.repeat(3, succeeds());
    await app.callThat(fails());
    await advance(10);
    expect(app.eventsOf('retry')).toHaveLength(2);

    app.get(ResilienceService).reconfigure('crm', { retry: { budget: { percent: 100, reserve: 0 } } });
    await app.call();
    await advance(10);
    expect(app.eventsOf('retry')).toHaveLength(5);
  });

  it('sets no limit when it is false', async () => {
    const app = await protect('promise', [Retry({ attempts: 23, backoff: 1, budget: false })]);
    await app.callThat(fails());
    await advance(30);
    expect(app.attempts).toHaveLength(23);
  });
});

describe('shutdown', () => {
  it('ends a call that waits for its retry with the last error', async () => {
    const app = await protect('promise', [Retry({ backoff: 1000 })]);
    const error = new Error('down');
    const caller = await app.callThat(fails(error));
    await app.module.close();
    await advance();
    expect([caller.error, jest.getTimerCount()]).toEqual([error, 0]);
  });

  it('lets a running attempt end, and does not retry it', async () => {
    const app = await protect('promise', [Retry({ backoff: 1000 })]);
    const caller = await app.callThat(after(10, fails()));
    await app.module.close();
    await advance(10);
    expect([caller.status, app.eventsOf('retry')]).toEqual(['failed', []]);
  });
});

describe('Retry-After', () => {
  it.each([
    [undefined, 30, 'pending'],
    [undefined, 31, 'failed'],
    [60_000, 31, 'pending'],
  ])('under maxRetryAfter %s, leaves a call that is told to wait %i s %s', async (maxRetryAfter, seconds, status) => {
    const app = await protect('promise', [Retry({ maxRetryAfter })]);
    expect((await app.callThat(fails(throttled(seconds)))).status).toBe(status);
  });

  it.each([
    [1000, 'failed'],
    [1001, 'pending'],
  ])('of one second, under a total timeout of %i ms, leaves the call %s', async (total, status) => {
    const app = await protect('promise', [Retry({ backoff: 1 }), Timeout({ total })]);
    expect((await app.callThat(fails(throttled(1)))).status).toBe(status);
  });

  it('is spread over at most half of the spare time', async () => {
    const app = await protect('promise', [Retry(), Timeout({ total: 1100 })]);
    await advance(500);
    const random = jest.spyOn(Math, 'random').mockReturnValue(0.5);
    await app.callThat(fails(throttled(1)));
    random.mockRestore();
    expect(app.eventsOf('retry')).toMatchObject([{ delayMs: 1025 }]);
  });
});

describe('the body of a failed result', () => {
  const failOn = (result: unknown) => result !== 'ok';
  const response = () => ({ bodyUsed: false, body: { cancel: jest.fn(async () => {}) } });

  it('is freed when the retry starts', async () => {
    const app = await protect('promise', [Retry({ backoff: 10, failOn })]);
    const first = response();
    await app.callThat(succeeds(first), hangs);
    expect(first.body.cancel).not.toHaveBeenCalled();
    await advance(10);
    expect(first.body.cancel).toHaveBeenCalledTimes(1);
  });

  it('is kept while the retry waits in a queue', async () => {
    const limit = RateLimit({ limit: 1, per: '1s', maxWait: '5s' });
    const app = await protect('promise', [Retry({ backoff: 10, failOn }), limit]);
    const first = response();
    const caller = await app.callThat(succeeds(first), hangs);
    await advance(10);
    expect([caller.status, first.body.cancel.mock.calls.length]).toEqual(['pending', 0]);
  });
});

it('does not start a retry when a busy event loop has used up the total timeout', async () => {
  const app = await protect('promise', [Retry({ backoff: 5 }), Timeout({ total: 10 })]);
  const caller = await app.callThat(fails(), hangs);
  const deadline = performance.now() + 10;
  const now = jest.spyOn(performance, 'now').mockReturnValue(deadline);
  await advance(10);
  now.mockRestore();
  expect([caller.error, app.attempts.length]).toEqual([expect.any(CallTimeoutError), 1]);
});

it('does not count hedges as attempts', async () => {
  const app = await protect('promise', [Retry({ attempts: 3, backoff: 1 }), Hedge({ after: 5, budget: false })]);
  await app.callThat(after(10, fails()));
  await advance(100);
  expect([app.eventsOf('retry').map(({ attempt }) => attempt), app.attempts.length]).toEqual([[1, 2], 6]);
});

it('names the option when the longest backoff is below the first', async () => {
  const start = async () => protect('promise', [Retry({ backoff: { initial: 500, max: 100 } })]);
  await expect(start()).rejects.toThrow('backoff.max');
});
