import { describe, expect, it, jest } from '@jest/globals';
import {
  CircuitBreaker,
  CircuitOpenError,
  Retry,
  Timeout,
  type CircuitBreakerOptions,
  ResilienceService,
} from 'nestjs-breakwater';
import { after, fails, hangs, succeeds } from '../support/dependency.js';
import { httpError, protect } from '../support/protect.js';
import { advance } from '../support/time.js';

const start = (options: CircuitBreakerOptions) => protect('promise', [CircuitBreaker({ name: 'api', ...options })]);

describe('opening', () => {
  const CALLS = {
    F: fails(),
    '.': succeeds(),
    s: after(101, succeeds()),
    '=': after(100, succeeds()),
    '4': fails(httpError(404)),
  };
  const slow = { slowCallRateThreshold: 50, slowCallDuration: 100, minimumCalls: 4 };
  const rate = { failureRateThreshold: 100, minimumCalls: 3 };

  // F fails, . succeeds, s is slow, = takes just the limit, 4 gets a 404; _ is a pause of 10 s.
  it.each<[string, CircuitBreakerOptions, string]>([
    ['by default on the tenth failure in a row, not the first', {}, 'F'.repeat(10)],
    ['by default at 50 % of 20 calls', {}, 'F.'.repeat(10)],
    ['by default at 50 % of the last 100 calls', {}, '.'.repeat(150) + 'F.'.repeat(49) + 'F'],
    ['by default on no call older than 60 s', {}, 'F.'.repeat(9) + '_______' + 'F.'.repeat(10)],
    ['on a streak that a success restarts', { consecutiveFailures: 3 }, 'FF.FF.FFF'],
    ['on a streak that a 404 does not break', { consecutiveFailures: 3 }, 'F4F4F'],
    ['on no rate when only a streak is given', { consecutiveFailures: 3 }, 'FF.'.repeat(10) + 'FFF'],
    ['on no streak when only a rate is given', { failureRateThreshold: 50 }, 'F'.repeat(20)],
    ['from window.calls on, when that is below 20', { failureRateThreshold: 50, window: { calls: 4 } }, 'FFFF'],
    ['on the last calls of a count window, however old', { ...rate, window: { calls: 3 } }, '.F_______FF'],
    ['on all the calls of a time window', { ...rate, window: { duration: '15s' } }, '.FFFF_FFF_F'],
    ['on the last calls that are young enough', { ...rate, window: { calls: 3, duration: '15s' } }, 'FF__FF.FFF'],
    ['on the rate of slow calls', slow, '..==ssss'],
    ['on no slow call unless asked', { consecutiveFailures: 1 }, 's'.repeat(25) + 'F'],
  ])('opens %s', async (_, options, calls) => {
    const app = await start(options);
    for (const call of calls) {
      expect(app.breaker.state).toBe('closed');
      if (call !== '_') await app.callThat(CALLS[call as keyof typeof CALLS]);
      await advance({ _: 10_000, s: 101, '=': 100 }[call]);
    }
    expect(app.breaker.state).toBe('open');
  });
});

describe('recovering', () => {
  it.each<[string, CircuitBreakerOptions['recoveryTimeout'], number[]]>([
    ['30 s by default', undefined, [30_000, 30_000]],
    ['longer after each failed probe', { initial: '1s', factor: 3, max: '5s' }, [1000, 3000, 5000, 5000]],
    ['as long as a function says', (opening) => opening * 700, [700, 1400]],
    ['for longer than a timer can hold', 2 ** 31 + 5, [2 ** 31 + 5]],
  ])('stays open %s, and starts afresh once closed', async (_, recoveryTimeout, periods) => {
    const app = await start({ consecutiveFailures: 1, recoveryTimeout });
    for (const period of periods) {
      await app.callThat(fails());
      await advance(period - 1);
      expect(app.breaker.state).toBe('open');
      await advance(1);
      expect(app.breaker.state).toBe('half-open');
    }
    await app.callThat(succeeds());
    expect(app.breaker.snapshot()).toMatchObject({ state: 'closed', calls: 0, failures: 0, consecutiveFailures: 0 });
    await app.callThat(fails());
    expect(app.breaker.snapshot().retryAfterMs).toBe(periods[0]);
  });

  it.each([
    ['60 s by default', [], 60_000],
    ['the method’s timeout, if that is longer', [Timeout('90s')], 90_000],
  ])('gives a probe %s', async (_, timeout, limit) => {
    const app = await protect('promise', [CircuitBreaker({ consecutiveFailures: 1 }), ...timeout]);
    await app.callThat(fails());
    await advance(30_000);
    await app.callThat(hangs);
    await advance(limit - 1);
    expect(app.breaker.state).toBe('half-open');
    await advance(1);
    expect(app.breaker.state).toBe('open');
  });

  it('takes no notice of a step of the wall clock', async () => {
    const app = await start({ consecutiveFailures: 1 });
    await app.callThat(fails());
    jest.setSystemTime(Date.now() + 3_600_000);
    expect(app.breaker.snapshot()).toMatchObject({ state: 'open', retryAfterMs: 30_000 });
  });
});

describe('keys', () => {
  const keyed = (options = {}) => start({ consecutiveFailures: 1, key: (tenant) => tenant, ...options });

  it('each have a circuit, and undefined has the unkeyed one', async () => {
    const app = await keyed();
    await app.repeat(1, fails(), 'a');
    const states = () => ['a', 'b', undefined].map((key) => app.registry.get('api', key).state);
    expect(states()).toEqual(['open', 'closed', 'closed']);
    await app.repeat(1, fails(), undefined);
    expect(states()).toEqual(['open', 'closed', 'open']);
    expect((await app.repeat(1, succeeds(), 'b'))[0]!.result).toEqual(['ok']);
    expect(app.eventsOf('state-change').map(({ key }) => key)).toEqual(['a', undefined]);
  });

  it('are kept to 10,000 by default, and an open one outlives any number of closed ones', async () => {
    const app = await keyed();
    await app.repeat(1, fails(), 'down');
    app.dependency.does(succeeds());
    for (let tenant = 0; tenant < 10_100; tenant++) await app.client.run(tenant);
    expect(app.breaker.snapshot().keys).toEqual({ total: 10_000, closed: 9999, open: 1, halfOpen: 0 });
    expect((await app.call('down')).error).toBeInstanceOf(CircuitOpenError);
  }, 60_000);

  it('stay within maxKeys even when all are open', async () => {
    const app = await keyed({ maxKeys: 2 });
    for (const tenant of 'abcd') await app.repeat(1, fails(), tenant);
    expect(app.breaker.keys()).toEqual(['c', 'd']);
  });

  it('that tripped and were never called again leave room for live ones to open', async () => {
    const app = await keyed({ maxKeys: 2, consecutiveFailures: 2 });
    for (const tenant of 'ab') await app.repeat(2, fails(), tenant);
    await advance(30_000);
    for (const tenant of 'cdcd') await app.repeat(1, fails(), tenant);
    expect([...'cd'].map((key) => app.registry.get('api', key).state)).toEqual(['open', 'open']);
  });

  it('follow the mode of their name, new ones included', async () => {
    const app = await keyed();
    await app.repeat(1, succeeds(), 'old');
    const results = async () => [(await app.call('old')).status, (await app.call('new')).status];
    app.breaker.setMode('forced-open');
    expect(await results()).toEqual(['failed', 'failed']);
    app.breaker.setMode('auto');
    expect(await results()).toEqual(['done', 'done']);
  });

  it('can be forced open and reset one at a time', async () => {
    const app = await keyed();
    for (const tenant of 'ab') await app.repeat(1, fails(), tenant);
    app.registry.get('api', 'a').reset();
    app.registry.get('api', 'c').setMode('forced-open');
    expect([...'abcd'].map((key) => app.registry.get('api', key).state)).toEqual(['closed', 'open', 'open', 'closed']);
  });
});

it.each(['observe', 'disabled'] as const)('a breaker in the mode %s refuses no call and no retry', async (mode) => {
  const app = await protect('promise', [CircuitBreaker({ consecutiveFailures: 1 }), Retry({ backoff: 0 })]);
  app.breaker.setMode(mode);
  await app.repeat(2, fails());
  expect(app.attempts).toHaveLength(6);
  expect(app.breaker.state).toBe(mode === 'observe' ? 'open' : 'closed');
});

describe('a key that no call has', () => {
  it('changes nothing on a breaker without keys, and reads as the circuit that calls meet', async () => {
    const app = await protect('promise', [CircuitBreaker({ name: 'plain', consecutiveFailures: 1 })]);
    const handle = app.registry.get('plain', 't7');
    handle.setMode('forced-open');
    expect([handle.state, handle.mode, app.breaker.snapshot().keys]).toEqual(['closed', 'auto', undefined]);
    expect(app.logs.texts('warn')).toEqual([expect.stringMatching(/plain.*has no keys.*t7/)]);

    await app.repeat(1, fails());
    handle.reset();
    expect([handle.state, app.breaker.state]).toEqual(['open', 'open']);
  });

  it('is warned of until a call has had a key', async () => {
    const app = await protect('promise', [CircuitBreaker('plain')], { policies: { plain: { circuitBreaker: {} } } });
    const warnsOf = async (key: string) => {
      await advance(10_000);
      app.registry.get('plain', key).setMode('observe');
      return app.logs.texts('warn').some((line) => line.includes(`The command for "${key}"`));
    };
    expect([await warnsOf('a'), await warnsOf('b')]).toEqual([true, true]);
    await app.get(ResilienceService).execute('plain', () => 1, { key: 'c' });
    expect(await warnsOf('d')).toBe(false);
  });

  it('keeps its mode for a later execute, with a warning', async () => {
    const app = await protect('promise', [CircuitBreaker('plain')], { policies: { plain: { circuitBreaker: {} } } });
    app.registry.get('plain', 't7').setMode('forced-open');
    expect(app.logs.texts('warn')).toContainEqual(expect.stringMatching(/plain.*no call with a key.*t7/));
    await expect(app.get(ResilienceService).execute('plain', () => 1, { key: 't7' })).rejects.toMatchObject({
      code: 'CIRCUIT_OPEN',
    });
  });
});
