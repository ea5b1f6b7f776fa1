import { describe, expect, it, jest } from '@jest/globals';
import {
  Bulkhead,
  CircuitBreaker,
  ResilienceService,
  Retry,
  type AsyncMethodDecorator,
  type CircuitBreakerOptions,
} from 'nestjs-breakwater';
import { afterThisTest, startApp, type RootOptions, type TestApp } from '../support/app.js';
import { after, emits, fails, hangs, succeeds, type Behaviour, type Kind } from '../support/dependency.js';
import { broken, httpError, protect } from '../support/protect.js';
import { advance, sleep, useFakeTime } from '../support/time.js';

const TRIPS_AT_ONCE = { consecutiveFailures: 1, recoveryTimeout: '1s' } as const;

const start = (options: CircuitBreakerOptions = {}, others: AsyncMethodDecorator[] = [], kind: Kind = 'promise') =>
  protect(kind, [CircuitBreaker({ name: 'api', ...TRIPS_AT_ONCE, ...options }), ...others]);

async function startHalfOpen(...args: Parameters<typeof start>) {
  const app = await start(...args);
  await app.callThat(fails());
  await advance(1000);
  return app;
}

const lastChange = (app: TestApp) => app.eventsOf('state-change').at(-1);

describe('the open period', () => {
  it('ends with an event on time, though nobody calls or reads the circuit', async () => {
    const app = await start();
    await advance(5000);
    await app.callThat(fails());
    await advance(999);
    expect(lastChange(app)).toMatchObject({ to: 'open' });
    await advance(1);
    expect(lastChange(app)).toMatchObject({ to: 'half-open' });
  });

  it('is over for a reader who comes on time, but before the timer', async () => {
    const app = await start();
    let state: string | undefined;
    setTimeout(() => (state = app.breaker.state), 1000);
    await app.callThat(fails());
    await advance(1000);
    expect(state).toBe('half-open');
  });

  it('grows from the previous period with decorrelated jitter', async () => {
    const app = await start({ recoveryTimeout: { initial: '1s', jitter: 'decorrelated' } });
    const random = jest.spyOn(Math, 'random').mockReturnValue(0.5);
    afterThisTest(() => random.mockRestore());
    for (const period of [2000, 3500]) {
      await app.callThat(fails());
      expect(app.breaker.snapshot().retryAfterMs).toBe(period);
      await advance(period);
    }
  });

  it('is told to a refused caller only while it lasts', async () => {
    const app = await start();
    await app.callThat(fails());
    await advance(400);
    expect((await app.call()).error).toMatchObject({ code: 'CIRCUIT_OPEN', retryAfterMs: 600 });
    await advance(600);
    const [, refused] = await app.repeat(2, hangs);
    expect(refused!.error).toMatchObject({ code: 'CIRCUIT_OPEN' });
    expect(refused!.error).not.toHaveProperty('retryAfterMs', expect.anything());
  });
});

describe('a probe', () => {
  const timed = { slowCallDuration: 100 };
  const strict = { ...timed, slowCallRateThreshold: 50 };

  it.each<[string, CircuitBreakerOptions, Kind, Behaviour, string, string]>([
    ['fails', {}, 'promise', after(101, fails()), 'open', 'a probe failed'],
    ['is slow', strict, 'promise', after(101, succeeds()), 'open', 'a probe was slow'],
    ['has a slow first item', strict, 'observable', after(101, emits(1)), 'open', 'a probe was slow'],
    ['is just quick enough', strict, 'promise', after(100, succeeds()), 'closed', 'a probe passed'],
    ['is slow, with no limit on slow calls,', timed, 'promise', after(101, succeeds()), 'closed', 'a probe passed'],
  ])('that %s decides the state', async (_, options, kind, behaviour, to, reason) => {
    const app = await startHalfOpen(options, [], kind);
    await app.callThat(behaviour);
    await advance(101);
    expect(lastChange(app)).toMatchObject({ from: 'half-open', to, reason });
  });

  it('fails after 60 s without an answer, and its late answer counts for nothing', async () => {
    const app = await startHalfOpen();
    await app.callThat(hangs);
    await advance(60_000);
    expect(lastChange(app)).toMatchObject({ to: 'open', reason: 'a probe gave no answer in 60000 ms' });
    await advance(1000);
    app.dependency.latest.succeed();
    await advance();
    expect(app.breaker.state).toBe('half-open');
  });

  it('no longer counts once another probe has failed', async () => {
    const app = await startHalfOpen({ halfOpenMaxCalls: 2 });
    await app.callThat(after(1500, succeeds()));
    await app.callThat(fails());
    await advance(1500);
    expect(app.breaker.state).toBe('half-open');
  });

  it('closes the circuit only at successThreshold', async () => {
    const app = await startHalfOpen({ successThreshold: 2 });
    await app.callThat(succeeds());
    expect(app.breaker.state).toBe('half-open');
    await app.callThat(succeeds());
    expect(lastChange(app)).toMatchObject({ to: 'closed', reason: '2 probes passed' });
  });
});

describe('a call that finds the bulkhead full', () => {
  const bulkhead = () => [Bulkhead({ maxConcurrent: 1, maxQueue: 5 })];

  it('is refused at once if the circuit has no room for another probe', async () => {
    const app = await startHalfOpen({}, bulkhead());
    const [, second] = await app.repeat(2, hangs);
    expect(second!.error).toMatchObject({ code: 'CIRCUIT_OPEN' });
  });

  it('waits if the circuit has room for another probe', async () => {
    const app = await startHalfOpen({ halfOpenMaxCalls: 2 }, bulkhead());
    const [, second] = await app.repeat(2, hangs);
    expect(second!.status).toBe('pending');
  });

  it('fails at once if its key function throws, and adds no key', async () => {
    const app = await start({ key: (tenant) => tenant ?? broken() }, bulkhead());
    await app.call('a');
    expect((await app.call()).status).toBe('failed');
    expect(app.breaker.keys()).toEqual(['a']);
  });
});

describe('nested calls', () => {
  async function startTwo(circuitBreaker: CircuitBreakerOptions, options: RootOptions = {}) {
    const app = await startApp([], { ...options, policies: { a: { circuitBreaker }, b: { circuitBreaker } } });
    useFakeTime();
    const resilience = app.get(ResilienceService);
    return { ...app, run: (name: string, work: () => unknown) => resilience.execute(name, work) };
  }

  async function startBothHalfOpen() {
    const app = await startTwo(TRIPS_AT_ONCE);
    await Promise.allSettled([app.run('a', broken), app.run('b', broken)]);
    await advance(1000);
    return app;
  }

  it('are part of a probe, also through the probe of another breaker', async () => {
    const { run, registry } = await startBothHalfOpen();
    await expect(run('a', () => run('b', () => run('a', () => 'ok')))).resolves.toBe('ok');
    expect(registry.list().map(({ state }) => state)).toEqual(['closed', 'closed']);
  });

  it('are part of a probe after the probe of another breaker has ended', async () => {
    const { run } = await startBothHalfOpen();
    const probe = Promise.allSettled([run('a', () => sleep(10).then(() => run('a', () => 'ok')))]);
    await run('b', () => 'ok');
    await advance(10);
    expect(await probe).toEqual([{ status: 'fulfilled', value: 'ok' }]);
  });

  it('count one failure once, with context on', async () => {
    const { run, registry } = await startTwo({}, { context: true });
    await expect(run('a', () => run('a', broken))).rejects.toThrow('a bug in the callback');
    expect(registry.get('a').snapshot().failures).toBe(1);
  });

  it('are limited by a slow start if the call around them belongs to another breaker', async () => {
    const { run, registry } = await startTwo({ slowStart: '1m' }, { context: true });
    registry.get('a').setMode('forced-open');
    registry.get('a').setMode('auto');
    await run('a', () => 'ok');
    await expect(run('b', () => run('a', () => 'ok'))).rejects.toMatchObject({ slowStart: true });
  });
});

describe('a slow start', () => {
  async function startSlowly(others: AsyncMethodDecorator[] = []) {
    const app = await start({ consecutiveFailures: 5, slowStart: '1m' }, others);
    app.breaker.setMode('forced-open');
    app.breaker.setMode('auto');
    return app;
  }

  it('admits a call 200 ms after a call that ended with an ignored error', async () => {
    const app = await startSlowly();
    await app.callThat(fails(httpError(404)));
    await advance(200);
    expect((await app.callThat(succeeds())).result).toEqual(['ok']);
  });

  it('lets an admitted call retry', async () => {
    const app = await startSlowly([Retry({ attempts: 2, backoff: 10 })]);
    const caller = await app.callThat(fails(), succeeds());
    await advance(10);
    expect(caller.result).toEqual(['ok']);
  });

  it('stops the retries of an admitted call once the circuit has opened again', async () => {
    const app = await startSlowly([Retry({ attempts: 2, backoff: 10 })]);
    const caller = await app.callThat(after(5, fails()), succeeds());
    app.breaker.setMode('forced-open');
    await advance(20);
    expect(caller.status).toBe('failed');
    expect(app.attempts).toHaveLength(1);
  });

  it('goes on when the mode is set to the one that it has', async () => {
    const app = await startSlowly();
    app.breaker.setMode('auto');
    expect(app.breaker.snapshot().slowStart).toEqual({ share: 0, remainingMs: 60_000 });
  });

  it('does not begin when an open circuit is disabled', async () => {
    const app = await start({ slowStart: '1m' });
    await app.callThat(fails());
    app.breaker.setMode('disabled');
    expect(app.breaker.snapshot()).not.toHaveProperty('slowStart');
  });

  it('refuses nothing once its time is over', async () => {
    const app = await startSlowly();
    await advance(60_000);
    const callers = await app.repeat(3, succeeds());
    expect(callers.map(({ status }) => status)).toEqual(['done', 'done', 'done']);
  });
});
