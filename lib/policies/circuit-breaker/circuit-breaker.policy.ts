import type { NamedPolicy } from '../../call/policy.js';
import type { Labels } from '../../call/telemetry.js';
import { BREAKER_MODES } from './breaker-view.js';
import { Breakers, BreakerRegistry } from './breakers.js';
import type { CircuitOpenError } from './circuit-breaker.error.js';
import { CIRCUIT_STATES, type StateChangeEvent } from './circuit-breaker.events.js';
import { CircuitBreakerInterceptor } from './circuit-breaker.interceptor.js';
import { circuitBreakerOptions, type CircuitBreakerSettings } from './circuit-breaker.options.js';
import { CircuitBreakerRegistry, type BreakerSnapshot } from './circuit-breaker.registry.js';

const EACH_STATE: readonly Labels[] = CIRCUIT_STATES.map((to) => ({ to }));

export const circuitBreakerPolicy: NamedPolicy<CircuitBreakerSettings, Breakers, BreakerSnapshot> = {
  decorator: 'CircuitBreaker',
  key: 'circuitBreaker',
  options: circuitBreakerOptions,
  namesMethod: true,
  tunable: {
    recoveryTimeout: {
      label: 'Breaker: time between probes',
      unit: 'ms',
      read: ({ circuit }) => circuit.recoveryTimeout,
    },
    consecutiveFailures: {
      label: 'Breaker: failures in a row that open it',
      unit: 'failures',
      read: ({ circuit }) => circuit.consecutiveFailures,
    },
    failureRateThreshold: {
      label: 'Breaker: percentage of failures that opens it',
      unit: '%',
      read: ({ circuit }) => circuit.failureRateThreshold,
    },
  },
  createState: ({ events }) => new Breakers(events),
  service: { token: CircuitBreakerRegistry, create: (breakers) => new BreakerRegistry(breakers) },
  steps: [
    {
      position: 900,
      create(next, { site, settings, state, keySelector, timeLimit }) {
        const breaker = state.obtain(site.name, settings.circuit);
        if (settings.key) {
          breaker.expectKeys();
          breaker.callsHaveKeys = true;
        }
        const selectKey = keySelector(settings.key);
        if (selectKey) breaker.mayGetKeys = true;
        return new CircuitBreakerInterceptor(site, breaker, selectKey, timeLimit, next);
      },
    },
  ],

  onShutdown: (breakers) => breakers.all().forEach((breaker) => breaker.dispose()),

  refusal: {
    code: 'CIRCUIT_OPEN',
    specialReason: ({ slowStart }: CircuitOpenError) => slowStart && 'slow_start',
  },
  counters: [
    {
      name: 'breaker_transitions',
      help: 'Changes of state of a breaker',
      event: 'state-change',
      labels: ['name', 'to'],
      when: ({ key }: StateChangeEvent) => key === undefined,
      initialSeries: () => EACH_STATE,
    },
    {
      name: 'breaker_key_transitions',
      help: 'Changes of state of the keys of a breaker',
      event: 'state-change',
      labels: ['name', 'to'],
      when: ({ key }: StateChangeEvent) => key !== undefined,
      initialSeries: ({ name }, breakers) => (breakers.byName.get(name)?.isKeyed ? EACH_STATE : []),
    },
  ],
  snapshots: (breakers) => new BreakerRegistry(breakers).list().map((breaker) => breaker.snapshot()),
  gauges: [
    {
      name: 'breaker_state',
      help: '1 for the state that a breaker is in',
      read: (breaker) => CIRCUIT_STATES.map((state) => [{ state }, breaker.state === state]),
    },
    {
      name: 'breaker_mode',
      help: '1 for the mode that a breaker is in',
      read: (breaker) => BREAKER_MODES.map((mode) => [{ mode }, breaker.mode === mode]),
    },
    { name: 'breaker_critical', help: '1 for a critical breaker', read: ({ critical }) => critical },
    {
      name: 'breaker_slow_start',
      help: 'The share of calls that a slow start still refuses, from 1 down to 0',
      read: ({ slowStart }) => 1 - (slowStart?.share ?? 1),
    },
    {
      name: 'breaker_slow_start_keys',
      help: 'Keys of a breaker that are in slow start',
      read: ({ keys }) => (keys ? (keys.slowStart ?? 0) : []),
    },
    {
      name: 'breaker_keys',
      help: 'Keys of a breaker in each state',
      read: ({ keys }) =>
        keys ? CIRCUIT_STATES.map((state) => [{ state }, keys[state === 'half-open' ? 'halfOpen' : state]]) : [],
    },
  ],
};
