import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it, jest } from '@jest/globals';
import {
  Bulkhead,
  BulkheadFullError,
  CallTimeoutError,
  CircuitBreaker,
  Fallback,
  ResilienceService,
  Retry,
  Timeout,
} from 'nestjs-breakwater';
import { PromiseCall } from '../../lib/call/callers/promise.call.js';
import { afterThisTest, startApp } from '../support/app.js';
import { after, fails, hangs, succeeds } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance } from '../support/time.js';

// Only speed shows the path to a user. Without this, the tests that compare the two paths could compare one with itself.
it.each([
  ['takes the fast path', {}, 0],
  ['takes the links if its results are checked', { defaults: { failOn: () => false } }, 1],
  ['takes the links if the context is on', { context: true }, 1],
])('a call through five policies %s', async (_, options, ordinaryCalls) => {
  const five = [Fallback({ value: 0 }), Bulkhead({ maxConcurrent: 1 }), CircuitBreaker(), Retry(), Timeout(100)];
  const app = await protect('promise', five, options);
  await app.callThat(succeeds('first'));
  const run = jest.spyOn(PromiseCall.prototype, 'run');
  afterThisTest(() => run.mockRestore());
  expect((await app.callThat(succeeds('second'))).result).toEqual(['second']);
  expect(run).toHaveBeenCalledTimes(ordinaryCalls);
});

describe('a call for a promise whose first attempt is under way', () => {
  it('is attempt 1, and keeps its signal when it times out', async () => {
    const app = await startApp([], { policies: { crm: { timeout: 1 } } });
    const seen: any[] = [];
    const call = app.get(ResilienceService).execute('crm', async (context) => {
      seen.push(context.attempt, context.signal);
      await new Promise((resolve) => context.signal.addEventListener('abort', resolve));
      seen.push(context.signal);
    });
    await expect(call).rejects.toBeInstanceOf(CallTimeoutError);
    expect(seen).toEqual([1, expect.objectContaining({ aborted: true }), seen[1]]);
  });

  it('gets an aborted signal if it first asks for one after its timeout', async () => {
    const app = await startApp([], { policies: { crm: { timeout: 1 } } });
    let context: any;
    const call = app.get(ResilienceService).execute('crm', (given) => new Promise(() => (context = given)));
    const error = await call.catch((error) => error);
    expect(context.signal.reason).toBe(error);
  });

  it('holds its slot after a timeout, until the work really ends', async () => {
    const app = await protect('promise', [Bulkhead({ maxConcurrent: 1 }), Timeout(100)]);
    const late = await app.callThat(after(150, succeeds('late')));
    await advance(100);
    expect(late.error).toBeInstanceOf(CallTimeoutError);
    expect((await app.callThat(succeeds('ok'))).error).toBeInstanceOf(BulkheadFullError);
    await advance(50);
    expect((await app.callThat(succeeds('ok'))).result).toEqual(['ok']);
  });

  it('runs its fallback in the async context of its own caller, though calls share a timer', async () => {
    const storage = new AsyncLocalStorage<string>();
    const app = await protect('promise', [Fallback(() => storage.getStore()), Timeout(100)]);
    app.dependency.does(hangs);
    const calls = ['ann', 'bob'].map((user) => storage.run(user, () => app.client.run()));
    await advance(100);
    expect(await Promise.all(calls)).toEqual(['ann', 'bob']);
    storage.disable();
  });

  it('counts for the state in which it began, and not for a circuit that was reset since', async () => {
    const app = await protect('promise', [CircuitBreaker({ consecutiveFailures: 1 })]);
    await app.callThat(succeeds('warm'));
    await app.callThat(after(10, fails('down')));
    app.breaker.reset();
    await advance(10);
    expect(app.breaker.state).toBe('closed');
  });

  it('reports the time since its start, whether it succeeds, fails or is retried', async () => {
    const app = await protect('promise', [Retry({ attempts: 2, backoff: 0, budget: false })]);
    for (const script of [[succeeds(1)], [fails('down'), succeeds(1)], [fails('down'), fails('down')]]) {
      await app.callThat(...script.map((behaviour) => after(10, behaviour)));
      await advance(30);
    }
    expect(app.events.filter((event) => 'durationMs' in event)).toMatchObject([
      { type: 'success', attempts: 1, durationMs: 10 },
      { type: 'success', attempts: 2, durationMs: 20 },
      { type: 'failure', attempts: 2, durationMs: 20 },
    ]);
  });

  it("keeps its own error if the fallback's result cannot be read", async () => {
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    const app = await protect('promise', [Fallback(() => proxy)]);
    expect((await app.callThat(fails('down'))).error).toBe('down');
    expect(app.logs.texts('error')).toEqual([expect.stringContaining('Fallback 1 of Client.run failed')]);
  });

  it('times out if the method itself takes the clock past the limit', async () => {
    const app = await protect('promise', [Timeout(100)]);
    const caller = await app.callThat(() => jest.advanceTimersByTime(100));
    expect(caller.error).toBeInstanceOf(CallTimeoutError);
  });
});
