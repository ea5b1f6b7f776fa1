import { describe, expect, it, jest } from '@jest/globals';
import { Bulkhead, CircuitBreaker, ResilienceService, type CircuitBreakerOptions } from 'nestjs-breakwater';
import { Runtime } from '../../lib/pipeline/runtime.js';
import { circuitBreakerPolicy } from '../../lib/policies/circuit-breaker/circuit-breaker.policy.js';
import { BYPASS } from '../../lib/policies/circuit-breaker/permit.js';
import type { RemoteOpenState } from '../../lib/policies/circuit-breaker/remote-open-state.js';
import { startApp, type TestApp } from '../support/app.js';
import { fails, hangs, succeeds } from '../support/dependency.js';
import { broken, protect } from '../support/protect.js';
import { advance, sleep, useFakeTime } from '../support/time.js';

/** Stands where the Redis module does, and notes what it is told. */
function observe(app: TestApp) {
  const breakers = app.get(Runtime).states.of(circuitBreakerPolicy);
  const heard = { traffic: [] as unknown[], transitions: [] as unknown[], commands: [] as unknown[] };
  breakers.observer = {
    onTraffic: (name, { key }) => heard.traffic.push([name, key]),
    onOwnTransition: (name, { key }, from, to) => heard.transitions.push([name, key, from, to]),
    onCommand: (...command) => heard.commands.push(command),
  };
  return { heard, circuitOf: (key?: string) => breakers.byName.get('api')!.circuit(key) };
}

async function start(options: CircuitBreakerOptions = {}, others: Parameters<typeof protect>[1] = []) {
  const decorator = CircuitBreaker({ name: 'api', consecutiveFailures: 1, recoveryTimeout: '1s', ...options });
  const app = await protect('promise', [decorator, ...others]);
  const { heard, circuitOf } = observe(app);
  return { ...app, heard, circuitOf, circuit: circuitOf() };
}

const openElsewhere = (changes: Partial<RemoteOpenState> = {}): RemoteOpenState => ({
  state: 'open',
  retryAfter: 7000,
  refuses: true,
  admit: () => undefined,
  onPeriodChanged: () => {},
  ...changes,
});

const changes = (app: TestApp) => app.eventsOf('state-change').map(({ to, reason }) => `${to}: ${reason}`);

describe('the observer', () => {
  it('hears of the first call, and of the next one only after it has cleared busy', async () => {
    const app = await start();
    await app.repeat(2, succeeds());
    expect(app.heard.traffic).toEqual([['api', undefined]]);
    app.circuit.busy = false;
    await app.repeat(2, succeeds());
    expect(app.heard.traffic).toHaveLength(2);
  });

  it('hears of the traffic of each key once', async () => {
    const app = await start({ key: (tenant) => tenant });
    await app.repeat(2, succeeds(), 'a');
    expect(app.heard.traffic).toEqual([['api', 'a']]);
  });

  it('hears of each command, but of no change of state if the state stays', async () => {
    const app = await start({ key: (tenant) => tenant });
    app.breaker.reset();
    app.registry.get('api', 'a').setMode('disabled');
    expect(app.heard.commands).toEqual([
      ['api', undefined, 'reset'],
      ['api', 'a', 'disabled'],
    ]);
    expect(app.heard.transitions).toEqual([]);
  });

  it('hears of a local change that a remote open state hides', async () => {
    const app = await start();
    await app.callThat(fails());
    app.circuit.setRemoteOpen(openElsewhere(), 'it opened elsewhere');
    await advance(1000);
    expect(app.breaker.state).toBe('open');
    expect(app.heard.transitions).toEqual([
      ['api', undefined, 'closed', 'open'],
      ['api', undefined, 'open', 'half-open'],
    ]);
  });

  it('hears nothing more of a key that was removed', async () => {
    const app = await start({ key: (tenant) => tenant, maxKeys: 1 });
    await app.repeat(1, hangs, 'a');
    await app.repeat(1, succeeds(), 'b');
    app.attempts[0]!.fail();
    await advance();
    expect(app.heard.transitions).toEqual([]);
  });

  it.each(['forced-open', 'disabled'] as const)('is told that setting %s again closes nothing', async (mode) => {
    const app = await start();
    app.breaker.setMode(mode);
    expect(app.circuit.closesOn(mode)).toBe(false);
  });
});

describe('a remote open state', () => {
  it('refuses calls until it is lifted', async () => {
    const app = await start();
    await app.callThat(succeeds());
    app.circuit.setRemoteOpen(openElsewhere(), 'it opened elsewhere');
    expect((await app.call()).error).toMatchObject({ code: 'CIRCUIT_OPEN', retryAfterMs: 7000 });
    app.circuit.setRemoteOpen(undefined, 'it closed elsewhere');
    expect((await app.call()).result).toEqual(['ok']);
    expect(changes(app)).toEqual(['open: it opened elsewhere', 'closed: it closed elsewhere']);
  });

  it('gives its own time to a refused caller, also if the circuit is open locally', async () => {
    const app = await start();
    await app.callThat(fails());
    app.circuit.setRemoteOpen(openElsewhere(), 'it opened elsewhere');
    expect((await app.call()).error).toMatchObject({ retryAfterMs: 7000 });
  });

  it('can admit a probe', async () => {
    const app = await start();
    app.circuit.setRemoteOpen(openElsewhere({ state: 'half-open', admit: () => BYPASS }), 'it is time to probe');
    expect((await app.callThat(succeeds())).result).toEqual(['ok']);
  });

  it.each([
    ['auto', 'open', 'failed'],
    ['observe', 'open', 'done'],
    ['disabled', 'closed', 'done'],
  ] as const)('in the mode %s shows as %s, and a call is %s', async (mode, state, status) => {
    const app = await start();
    app.breaker.setMode(mode);
    app.circuit.setRemoteOpen(openElsewhere(), 'it opened elsewhere');
    expect(app.breaker.state).toBe(state);
    expect((await app.callThat(succeeds())).status).toBe(status);
  });

  it('admits no probe to a circuit that is forced open', async () => {
    const app = await start();
    app.breaker.setMode('forced-open');
    app.circuit.setRemoteOpen(openElsewhere({ state: 'half-open', admit: () => BYPASS }), 'it is time to probe');
    expect(app.breaker.state).toBe('open');
    expect((await app.callThat(succeeds())).error).toMatchObject({ code: 'CIRCUIT_OPEN' });
  });

  it.each([
    ['auto', 'failed'],
    ['observe', 'pending'],
  ] as const)('in the mode %s leaves a call to a full bulkhead %s', async (mode, status) => {
    const app = await start({}, [Bulkhead({ maxConcurrent: 1, maxQueue: 5 })]);
    await app.callThat(hangs);
    app.breaker.setMode(mode);
    app.circuit.setRemoteOpen(openElsewhere(), 'it opened elsewhere');
    expect((await app.call()).status).toBe(status);
  });

  it('hides a local slow start', async () => {
    const app = await start({ slowStart: '10s' });
    app.circuit.recover('a probe passed elsewhere');
    expect(app.breaker.snapshot()).toHaveProperty('slowStart');
    app.circuit.setRemoteOpen(openElsewhere(), 'it opened elsewhere');
    expect(app.breaker.snapshot()).not.toHaveProperty('slowStart');
  });

  it('is told when recoveryTimeout is reconfigured, and only then', async () => {
    const app = await start();
    const onPeriodChanged = jest.fn();
    app.circuit.setRemoteOpen(openElsewhere({ onPeriodChanged }), 'it opened elsewhere');
    app.get(ResilienceService).reconfigure('api', { circuitBreaker: { successThreshold: 2 } });
    expect(onPeriodChanged).not.toHaveBeenCalled();
    app.get(ResilienceService).reconfigure('api', { circuitBreaker: { recoveryTimeout: '5s' } });
    expect(onPeriodChanged).toHaveBeenCalledTimes(1);
  });
});

describe('news from other replicas', () => {
  it('opens the circuit for the rest of their open period, which counts as the first', async () => {
    const app = await start({ recoveryTimeout: { initial: '1s', factor: 2 } });
    app.circuit.openFor(300, 'Redis is down');
    expect(app.breaker.snapshot()).toMatchObject({ state: 'open', retryAfterMs: 300 });
    await advance(300);
    await app.callThat(fails());
    expect(app.breaker.snapshot().retryAfterMs).toBe(2000);
  });

  it('makes the circuit half-open at once if their open period is over', async () => {
    const app = await start();
    app.circuit.openFor(0, 'Redis is down');
    expect(changes(app)).toEqual(['half-open: Redis is down']);
  });

  it('of a recovery makes an open circuit probe at once', async () => {
    const app = await start();
    await app.callThat(fails());
    app.circuit.onRemoteRecovery('it recovered elsewhere');
    expect(changes(app)).toEqual(['open: a call failed', 'half-open: it recovered elsewhere']);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('of a recovery makes a closed circuit forget its failures', async () => {
    const app = await start({ consecutiveFailures: 2 });
    await app.callThat(fails());
    app.circuit.onRemoteRecovery('it recovered elsewhere');
    expect(app.breaker.snapshot()).toMatchObject({ state: 'closed', failures: 0, consecutiveFailures: 0 });
  });

  it.each([
    ['forced-open', 'open'],
    ['disabled', 'closed'],
  ] as const)('leaves a circuit in the mode %s %s', async (mode, state) => {
    const app = await start();
    app.breaker.setMode(mode);
    app.circuit.openFor(0, 'Redis is down');
    expect(app.breaker.state).toBe(state);
    app.circuit.onRemoteRecovery('it recovered elsewhere');
    expect(app.breaker.state).toBe(state);
    app.circuit.recover('a probe passed elsewhere');
    expect(app.breaker.state).toBe(state);
  });
});

describe('a breaker that is removed with the override that added it', () => {
  async function startAdded() {
    const app = await startApp([], { policies: { api: { timeout: '5s' } } });
    useFakeTime();
    const resilience = app.get(ResilienceService);
    resilience.reconfigure('api', { circuitBreaker: { consecutiveFailures: 1 } });
    return {
      ...app,
      ...observe(app),
      run: (work: () => unknown, key?: string) => Promise.allSettled([resilience.execute('api', work, { key })]),
      remove: () => resilience.reconfigure('api', null),
    };
  }

  it('sends no command if it is closed and in the mode auto', async () => {
    const app = await startAdded();
    app.remove();
    expect(app.heard.commands).toEqual([]);
    expect(app.registry.list()).toEqual([]);
  });

  it('goes back to auto if one key has another mode', async () => {
    const app = await startAdded();
    app.registry.get('api', 'a').setMode('observe');
    app.remove();
    expect(app.heard.commands.slice(1)).toEqual([['api', undefined, 'auto']]);
  });

  it('is reset if one key is open', async () => {
    const app = await startAdded();
    await app.run(broken, 'a');
    app.remove();
    expect(app.heard.commands).toEqual([['api', undefined, 'reset']]);
  });

  it('does not report an opening when a call that was still running fails', async () => {
    const app = await startAdded();
    void app.run(() => sleep(10).then(broken));
    app.remove();
    await advance(10);
    expect(changes(app)).toEqual([]);
    expect(app.heard.transitions).toEqual([]);
  });
});
