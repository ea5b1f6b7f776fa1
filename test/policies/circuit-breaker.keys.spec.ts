import { describe, expect, it, jest } from '@jest/globals';
import { CircuitBreaker, ResilienceEvents, ResilienceService, type CircuitBreakerOptions } from 'nestjs-breakwater';
import { Runtime } from '../../lib/pipeline/runtime.js';
import { circuitBreakerPolicy } from '../../lib/policies/circuit-breaker/circuit-breaker.policy.js';
import { notableKeys } from '../../lib/policies/circuit-breaker/notable-keys.js';
import { startApp, type TestApp } from '../support/app.js';
import { fails, hangs, succeeds } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance } from '../support/time.js';

const stateOf = (app: TestApp) => app.get(Runtime).states.of(circuitBreakerPolicy).byName.get('api')!;

async function start(options: CircuitBreakerOptions = {}) {
  const app = await protect('promise', [
    CircuitBreaker({ name: 'api', key: (tenant) => tenant, consecutiveFailures: 1, recoveryTimeout: '1s', ...options }),
  ]);
  const key = (name: string) => app.registry.get('api', name);
  return Object.assign(app, {
    key,
    async use(...keys: (string | undefined)[]) {
      for (const name of keys) await app.repeat(1, succeeds(), name);
    },
    async open(...keys: (string | undefined)[]) {
      for (const name of keys) await app.repeat(1, fails(), name);
    },
    beginSlowStart(name: string) {
      key(name).setMode('forced-open');
      key(name).setMode('auto');
    },
    /** Runs `listener` at the next change of state only. */
    onNextChange(listener: () => void) {
      const subscription = app.get(ResilienceEvents).events$.subscribe(({ type }) => {
        if (type !== 'state-change') return;
        subscription.unsubscribe();
        listener();
      });
    },
  });
}

describe('a key', () => {
  it('has its own circuit also after calls without a key', async () => {
    const app = await start();
    await app.use(undefined, undefined);
    await app.open('a');
    expect([app.breaker.state, app.key('a').state]).toEqual(['closed', 'open']);
  });

  it('is reset alone, or with all the others', async () => {
    const app = await start();
    await app.open('a', 'b', undefined);
    const states = () => [app.key('a').state, app.key('b').state, app.breaker.state];
    app.key('a').reset();
    expect(states()).toEqual(['closed', 'open', 'open']);
    app.breaker.reset();
    expect(states()).toEqual(['closed', 'closed', 'closed']);
  });

  it('reads as closed before the first execute with a key, and is not kept for that', async () => {
    const app = await startApp([], { policies: { api: { circuitBreaker: {} } } });
    expect(app.registry.get('api', 'a').snapshot()).toMatchObject({ key: 'a', state: 'closed' });
    expect(app.registry.get('api').keys()).toEqual([]);
  });

  it('ends in the mode of the breaker if a listener changes that mode meanwhile', async () => {
    const app = await start();
    await app.use('a');
    app.onNextChange(() => app.breaker.setMode('observe'));
    app.breaker.setMode('forced-open');
    expect([app.breaker.mode, app.key('a').mode]).toEqual(['observe', 'observe']);
  });
});

describe('making room', () => {
  it('removes closed keys first, then open keys, and last a key with its own mode', async () => {
    const app = await start({ maxKeys: 3 });
    app.key('own').setMode('observe');
    await app.open('open');
    await app.use('a', 'b');
    expect(app.breaker.keys()).toEqual(['b', 'open', 'own']);
    await app.open('b');
    await app.use('c');
    expect(app.breaker.keys()).toEqual(['c', 'b', 'own']);
    expect(app.breaker.snapshot().keys).toStrictEqual({ total: 3, closed: 2, open: 1, halfOpen: 0 });
  });

  it('stops the timer of the open key that it removes', async () => {
    const app = await start({ maxKeys: 1 });
    await app.open('a');
    await app.use('b');
    expect(jest.getTimerCount()).toBe(0);
  });

  it('keeps a key with its own mode through changes of its state', async () => {
    const app = await start({ maxKeys: 2 });
    app.key('own').setMode('observe');
    await app.open('own', 'a', 'b');
    expect(app.breaker.keys()).toEqual(['b', 'own']);
  });

  it('removes a key like any other once it is back in the mode of the breaker', async () => {
    const app = await start({ maxKeys: 2 });
    app.key('a').setMode('observe');
    app.key('a').setMode('auto');
    await app.use('b', 'c');
    expect(app.breaker.keys()).toEqual(['b', 'c']);
  });

  it('ignores the failure of a call whose key was removed meanwhile', async () => {
    const app = await start({ maxKeys: 1 });
    await app.repeat(1, hangs, 'a');
    await app.use('b');
    app.attempts[0]!.fail();
    await advance();
    expect(app.eventsOf('state-change')).toEqual([]);
    expect(app.breaker.keys()).toEqual(['b']);
  });

  it('for the call of a listener is not undone by the command that the listener heard', async () => {
    const app = await start({ maxKeys: 1 });
    app.dependency.does(succeeds());
    app.onNextChange(() => void app.client.run('b'));
    app.key('a').setMode('forced-open');
    expect(app.breaker.keys()).toEqual(['b']);
  });

  it('for a lower maxKeys keeps the open keys and those with their own mode', async () => {
    const app = await start();
    app.key('own').setMode('observe');
    await app.open('open');
    await app.use('a', 'b');
    app.get(ResilienceService).reconfigure('api', { circuitBreaker: { maxKeys: 3 } });
    expect(app.breaker.keys()).toEqual(['b', 'open', 'own']);
  });

  it('is needed only for a new key of a full breaker', async () => {
    const app = await start({ maxKeys: 2 });
    const room = () => ['a', 'new', undefined].map((key) => stateOf(app).hasRoomFor(key));
    await app.use('a');
    expect(room()).toEqual([true, true, true]);
    await app.use('b');
    expect(room()).toEqual([true, false, true]);
  });
});

describe('the counts of keys', () => {
  it('tell the states apart, and leave out the circuit without a key', async () => {
    const app = await start();
    await app.open('a');
    await advance(1000);
    await app.open('b', 'c', undefined);
    await app.use('d', 'e', 'f');
    app.breaker.setMode('observe');
    expect(app.breaker.snapshot().keys).toStrictEqual({ total: 6, closed: 3, open: 2, halfOpen: 1 });
  });

  it('lose a slow start that a reset has ended', async () => {
    const app = await start({ slowStart: '10s' });
    app.beginSlowStart('a');
    app.beginSlowStart('b');
    expect(app.breaker.snapshot().keys!.slowStart).toBe(2);
    app.key('b').reset();
    expect(app.breaker.snapshot().keys!.slowStart).toBe(1);
  });

  it('lose the oldest slow start on time, also if Redis has confirmed its state since', async () => {
    const app = await start({ slowStart: '10s' });
    app.beginSlowStart('a');
    await advance(5000);
    app.beginSlowStart('b');
    stateOf(app).circuit('a').setRemoteOpen(undefined, 'it is closed everywhere');
    await advance(5000);
    expect(app.breaker.snapshot().keys!.slowStart).toBe(1);
  });

  it('do not get back an open key that was removed, if Redis still reports on it', async () => {
    const app = await start({ maxKeys: 1 });
    await app.open('a');
    const removed = stateOf(app).circuit('a');
    await app.use('b');
    removed.setRemoteOpen(undefined, 'it is closed everywhere');
    expect(app.breaker.snapshot().keys).toMatchObject({ total: 1, open: 0 });
  });
});

describe('the keys that an operator sees', () => {
  const shown = (app: TestApp) => notableKeys(stateOf(app)).map(({ key }) => key);

  it('are those with their own mode, then open, half-open and in slow start, each once', async () => {
    const app = await start({ slowStart: '10s' });
    app.beginSlowStart('slow');
    await app.open('half-open');
    await advance(1000);
    await app.open('open');
    await app.use('closed');
    app.key('own').setMode('forced-open');
    expect(shown(app)).toEqual(['own', 'open', 'half-open', 'slow']);
    await advance(9000);
    expect(shown(app)).toEqual(['own', 'half-open', 'open']);
  });

  it('are at most 20', async () => {
    const app = await start();
    for (let key = 0; key < 21; key++) app.key(`${key}`).setMode('observe');
    expect(shown(app)).toHaveLength(20);
  });

  it('are none before the first execute with a key', async () => {
    const app = await startApp([], { policies: { api: { circuitBreaker: {} } } });
    expect(shown(app)).toEqual([]);
    expect(stateOf(app).hasRoomFor('a')).toBe(true);
  });
});
