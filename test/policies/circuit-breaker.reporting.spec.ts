import { describe, expect, it, jest } from '@jest/globals';
import { CircuitBreaker, ResilienceService, type BreakerMode, type CircuitBreakerOptions } from 'nestjs-breakwater';
import { prometheus } from '../metrics/exporters.js';
import { after, fails, hangs, succeeds, type Behaviour } from '../support/dependency.js';
import { broken, protect, type Protected } from '../support/protect.js';
import { advance } from '../support/time.js';

const start = (options: CircuitBreakerOptions) => protect('promise', [CircuitBreaker({ name: 'api', ...options })]);
const circuitLines = (app: Protected) => app.logs.lines.filter(({ text }) => text.startsWith('Circuit '));
const line = (level: string, text: string) => ({ level, text: `${text} CircuitBreaker` });

const CALLS: Record<string, Behaviour> = {
  F: fails(),
  '.': succeeds(),
  s: after(101, succeeds()),
  S: after(101, fails()),
};

/** F fails and . succeeds at once. S fails and s succeeds after 101 ms. */
async function play(app: Protected, calls: string) {
  for (const call of calls) {
    await app.callThat(CALLS[call]!);
    if (call.toLowerCase() === 's') await advance(101);
  }
}

describe('a snapshot', () => {
  it('of a new breaker has zero rates and no optional field', async () => {
    const app = await start({});
    expect(app.breaker.snapshot()).toStrictEqual({
      name: 'api',
      state: 'closed',
      mode: 'auto',
      critical: false,
      since: expect.any(String),
      calls: 0,
      failures: 0,
      slowCalls: 0,
      consecutiveFailures: 0,
      failureRate: 0,
      slowCallRate: 0,
    });
  });

  it('of an open key has the key, the time of the opening and the time left', async () => {
    const app = await start({ key: (tenant) => tenant, consecutiveFailures: 1, recoveryTimeout: '1s' });
    jest.setSystemTime(new Date('2030-01-01T00:00:00Z'));
    await app.repeat(1, fails(), 'a');
    await advance(400);
    expect(app.registry.get('api', 'a').snapshot()).toMatchObject({
      key: 'a',
      state: 'open',
      since: '2030-01-01T00:00:00.000Z',
      retryAfterMs: 600,
    });
    expect(app.registry.get('api', 'a').snapshot()).not.toHaveProperty('keys');
  });

  it('is what JSON.stringify gives for a breaker', async () => {
    const app = await start({});
    expect(JSON.parse(JSON.stringify(app.breaker))).toEqual(app.breaker.snapshot());
  });

  const lastThree = { slowCallDuration: 100, failureRateThreshold: false, window: { calls: 3 } } as const;
  it.each<[string, CircuitBreakerOptions, string, object]>([
    ['rates in percent', { slowCallDuration: 100 }, '.FsS.s..', { calls: 8, failureRate: 25, slowCallRate: 37.5 }],
    ['no slow call without slowCallDuration', {}, 'ssSS', { calls: 4, failures: 2, slowCalls: 0 }],
    ['no slow call that has left the window', lastThree, 'ss..', { calls: 3, slowCalls: 1 }],
    ['the slow calls that stay when a quick one leaves', lastThree, '..ss', { calls: 3, slowCalls: 2 }],
    ['the last calls after the window has filled twice', lastThree, 'F.sF..sFF', { failures: 2, slowCalls: 1 }],
  ])('shows %s', async (_, options, calls, expected) => {
    const app = await start(options);
    await play(app, calls);
    expect(app.breaker.snapshot()).toMatchObject(expected);
  });

  it('keeps a call for exactly window.duration, also when no other call comes', async () => {
    const app = await start({ window: { calls: 5, duration: '1s' } });
    await play(app, 'F');
    await advance(1000);
    expect(app.breaker.snapshot()).toMatchObject({ calls: 1, failures: 1 });
    await advance(1);
    expect(app.breaker.snapshot()).toMatchObject({ calls: 0, failures: 0 });
  });

  it('shows an empty window when all the calls of a full window have expired', async () => {
    const app = await start({ window: { calls: 2, duration: '1s' } });
    await play(app, '...');
    await advance(1001);
    expect(app.breaker.snapshot().calls).toBe(0);
  });
});

describe('a change of state', () => {
  it.each<[string, CircuitBreakerOptions, string]>([
    ['a call failed', { consecutiveFailures: 1 }, 'F'],
    ['3 calls in a row failed', { consecutiveFailures: 3, minimumCalls: 2 }, 'FF.FFF'],
    ['3 of 6 calls failed', { minimumCalls: 4 }, 'F...FF'],
    ['2 of 4 calls were slow', { slowCallDuration: 100, slowCallRateThreshold: 50, minimumCalls: 4 }, '..ss'],
  ])('to open gives the reason "%s"', async (reason, options, calls) => {
    const app = await start(options);
    await play(app, calls);
    expect(app.eventsOf('state-change')).toStrictEqual([
      { type: 'state-change', name: 'api', from: 'closed', to: 'open', reason },
    ]);
  });

  it('is logged, as a warning only if the circuit opens', async () => {
    const app = await start({ consecutiveFailures: 1, recoveryTimeout: '1s', slowStart: '5s' });
    await play(app, 'F');
    await advance(1000);
    await play(app, '.');
    app.breaker.setMode('forced-open');
    app.breaker.setMode('observe');
    await play(app, 'F');
    app.breaker.reset();
    expect(circuitLines(app)).toEqual([
      line('warn', 'Circuit "api" went from closed to open: a call failed'),
      line('log', 'Circuit "api" went from open to half-open: the open period ended'),
      line(
        'log',
        'Circuit "api" went from half-open to closed: a probe passed. It admits a growing share of the calls for 5000 ms',
      ),
      line('warn', 'Circuit "api" went from closed to open: the mode was set to forced-open'),
      line('log', 'Circuit "api" went from open to closed: the mode was set to observe'),
      line('warn', 'Circuit "api" went from closed to open: a call failed'),
      line('log', 'Circuit "api" went from open to closed: it was reset'),
    ]);
  });

  it('of a key names the key', async () => {
    const app = await start({ key: (tenant) => tenant, consecutiveFailures: 1 });
    await app.repeat(1, fails(), 'a');
    expect(circuitLines(app)).toEqual([
      line('warn', 'Circuit "api", key "a", went from closed to open: a call failed'),
    ]);
    expect(app.eventsOf('state-change')).toMatchObject([{ name: 'api', key: 'a' }]);
  });
});

describe('the log of many keys', () => {
  async function openKeys(count: number) {
    const app = await start({ key: (tenant) => tenant, consecutiveFailures: 1 });
    for (let key = 0; key < count; key++) app.registry.get('api', key).setMode('forced-open');
    return app;
  }
  const summary = (count: number, keys: string) =>
    `Circuit "api" left ${count} of its keys' changes of state out of the log. Its keys are now: ${keys}`;

  it('has 20 lines in 10 s, and then a warning with the rest', async () => {
    const app = await openKeys(22);
    expect(circuitLines(app)).toHaveLength(20);
    expect(app.eventsOf('state-change')).toHaveLength(22);
    await advance(10_000);
    expect(circuitLines(app).slice(20)).toEqual([line('warn', summary(2, '22 open, 0 half-open, 0 closed'))]);
  });

  it('has no warning at the end if no key is open any more', async () => {
    const app = await openKeys(11);
    app.breaker.setMode('auto');
    await advance(10_000);
    expect(circuitLines(app).slice(20)).toEqual([line('log', summary(2, '0 open, 0 half-open, 11 closed'))]);
  });

  it('never leaves out the circuit without a key', async () => {
    const app = await openKeys(21);
    await play(app, 'F');
    expect(circuitLines(app).slice(20)).toEqual([
      line('warn', 'Circuit "api" went from closed to open: a call failed'),
    ]);
  });

  it('tells at shutdown how many lines it left out', async () => {
    const app = await openKeys(21);
    await app.module.close();
    expect(circuitLines(app).slice(20)).toEqual([line('warn', summary(1, '21 open, 0 half-open, 0 closed'))]);
  });
});

describe('a mistake', () => {
  it('in the name of a mode is answered with the valid modes', async () => {
    const app = await start({});
    expect(() => app.breaker.setMode('off' as BreakerMode)).toThrow(
      `Breaker "api": mode is "off". Use one of 'auto', 'forced-open', 'disabled', 'observe'.`,
    );
  });

  it('in a recoveryTimeout function is logged with the option, and the circuit stays open for 30 s', async () => {
    const app = await start({ consecutiveFailures: 1, recoveryTimeout: broken });
    await play(app, 'F');
    expect(app.breaker.snapshot().retryAfterMs).toBe(30_000);
    expect(app.logs.texts()).toContainEqual(expect.stringMatching(/recoveryTimeout.*a bug in the callback/s));
  });

  it('of giving a key to a breaker without keys resets nothing, and is logged once in 10 s', async () => {
    const app = await start({ consecutiveFailures: 1 });
    await play(app, 'F');
    app.registry.get('api', 'a').reset();
    app.registry.get('api', 'b').reset();
    expect(app.breaker.state).toBe('open');
    expect(circuitLines(app).slice(1)).toEqual([
      line(
        'warn',
        'Circuit "api" has no keys, so the command for "a" changes nothing. Leave the key out, or give the breaker a `key` option.',
      ),
    ]);
  });

  it('is not reported for a command to a key of a keyed breaker', async () => {
    const app = await start({ key: (tenant) => tenant });
    app.registry.get('api', 'a').reset();
    expect(circuitLines(app)).toEqual([]);
  });
});

describe('the metrics', () => {
  async function startMeasured(options: CircuitBreakerOptions) {
    const exporter = prometheus();
    const decorator = CircuitBreaker({ name: 'api', consecutiveFailures: 1, recoveryTimeout: '1s', ...options });
    const app = await protect('promise', [decorator], {}, { imports: [exporter.module()] });
    return { app, scrape: () => exporter.scrape() };
  }

  it('count the keys in each state, and their changes apart from those of the breaker', async () => {
    const { app, scrape } = await startMeasured({ key: (tenant) => tenant });
    await app.repeat(1, fails(), 'a');
    await advance(1000);
    for (const key of ['b', 'c', undefined]) await app.repeat(1, fails(), key);
    for (const key of ['d', 'e', 'f']) await app.repeat(1, succeeds(), key);

    const metrics = await scrape();
    const keysIn = (state: string) => metrics.value('breaker_keys', { state });
    expect([keysIn('half-open'), keysIn('open'), keysIn('closed')]).toEqual([1, 2, 3]);
    expect(metrics.value('breaker_transitions_total', { to: 'open' })).toBe(1);
    expect(metrics.value('breaker_key_transitions_total', { to: 'open' })).toBe(3);
  });

  it('have no series about keys for a breaker without keys', async () => {
    const { scrape } = await startMeasured({});
    expect((await scrape()).series.filter((series) => /^breaker\w*_key/.test(series))).toEqual([]);
  });
});

describe('the timers of a circuit', () => {
  it.each([
    ['open', 0],
    ['probing', 1000],
  ])('that is %s do not keep the process alive, and stop at shutdown', async (_, wait) => {
    const app = await start({ consecutiveFailures: 1, recoveryTimeout: '1s' });
    const setTimer = jest.spyOn(globalThis, 'setTimeout');
    await play(app, 'F');
    await advance(wait);
    await app.callThat(hangs);
    const timers = setTimer.mock.results.map(({ value }) => value as NodeJS.Timeout);
    setTimer.mockRestore();

    expect(timers.at(-1)!.hasRef()).toBe(false);
    expect(jest.getTimerCount()).toBe(1);
    await app.module.close();
    expect(jest.getTimerCount()).toBe(0);
  });
});

describe('reconfigure', () => {
  const change = (app: Protected, circuitBreaker: CircuitBreakerOptions) =>
    app.get(ResilienceService).reconfigure('api', { circuitBreaker });

  it.each<[string, CircuitBreakerOptions, number]>([
    ['empties the window if it is a different one', { window: { calls: 50 } }, 0],
    ['keeps the window otherwise', { consecutiveFailures: 5 }, 2],
  ])('%s', async (_, options, calls) => {
    const app = await start({});
    await play(app, 'F.');
    change(app, options);
    expect(app.breaker.snapshot().calls).toBe(calls);
  });

  it('applies a new recoveryTimeout to the open period that is under way', async () => {
    const app = await start({ consecutiveFailures: 1, recoveryTimeout: '1s' });
    await play(app, 'F');
    await advance(1000);
    await play(app, 'F');
    await advance(500);
    change(app, { recoveryTimeout: { initial: '5s', factor: 2 } });
    expect(app.breaker.snapshot()).toMatchObject({ state: 'open', retryAfterMs: 9500 });
  });

  it('does not choose the open period again when another option changes', async () => {
    const periods = [1000, 9000];
    const app = await start({ consecutiveFailures: 1, recoveryTimeout: () => periods.shift()! });
    await play(app, 'F');
    change(app, { successThreshold: 2 });
    expect(app.breaker.snapshot().retryAfterMs).toBe(1000);
  });

  it.each([
    ['auto', 'closed'],
    ['forced-open', 'open'],
  ] as const)('of recoveryTimeout leaves a circuit in the mode %s %s', async (mode, state) => {
    const app = await start({});
    app.breaker.setMode(mode);
    change(app, { recoveryTimeout: '1s' });
    await advance(1000);
    expect(app.breaker.state).toBe(state);
    expect(app.breaker.snapshot()).not.toHaveProperty('retryAfterMs');
  });
});
