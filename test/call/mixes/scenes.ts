import fc from 'fast-check';

type ValueOf<A> = A extends fc.Arbitrary<infer Value> ? Value : never;

const pick = <const T extends unknown[]>(...values: T) => fc.constantFrom<T[number]>(...(values as any[]));
/** Present in about one of `n` cases. It shrinks to absent. */
const oneIn = <T>(n: number, value: fc.Arbitrary<T>) =>
  fc.oneof(
    { withCrossShrink: true },
    { arbitrary: fc.constant(undefined), weight: n - 1 },
    { arbitrary: value, weight: 1 },
  );
const record = <T>(fields: { [K in keyof T]: fc.Arbitrary<T[K]> }) => fc.record(fields, { noNullPrototype: true });

/** No timeout is shorter. A healthy attempt takes at most half of it, with its nested calls. */
export const SHORTEST_TIMEOUT = 100;
const limit = pick(SHORTEST_TIMEOUT, 150);

const mix = record({
  kind: pick('promise', 'promise', 'observable', 'async-iterable', 'promise-of-stream'),
  /** Otherwise the first call shows the kind. */
  declaresKind: pick(true, true, false),
  /** Otherwise the signal is an argument like any other. */
  injectsSignal: pick(true, true, false),
  breaker: fc.option(
    record({
      consecutiveFailures: pick(1, 3),
      halfOpenMaxCalls: pick(1, 2),
      slowStart: pick(false, 100),
      keyed: fc.boolean(),
      countsSlowCalls: pick(false, false, true),
      holdsFirstItem: pick(false, false, true),
    }),
    { nil: undefined, freq: 5 },
  ),
  retry: oneIn(2, record({ attempts: pick(2, 3), backoff: pick(0, 15), budget: pick(false, { reserve: 1 }) })),
  timeout: oneIn(
    2,
    fc.oneof(
      record({ total: limit }),
      record({ attempt: limit, idle: oneIn(2, limit), reader: oneIn(2, limit), total: oneIn(2, limit) }),
    ),
  ),
  fallback: oneIn(3, record({ source: pick('value', 'slow', 'broken', 'stale'), midStream: fc.boolean() })),
  bulkhead: oneIn(
    2,
    record({
      maxConcurrent: pick(1, 2, 3),
      maxQueue: pick(0, 2, 20),
      queueTimeout: oneIn(3, pick(30)),
      reclaimAfter: pick(20, 10_000),
      adaptive: pick(false, false, true),
      keyed: pick(false, false, true),
      prioritised: fc.boolean(),
    }),
  ),
  rateLimit: oneIn(
    3,
    record({
      limit: pick(1, 3),
      per: pick(30, 90),
      maxWait: pick(0, 200),
      inbound: pick(false, false, true),
      pauseOnRetryAfter: fc.boolean(),
      keyed: pick(false, false, true),
      corrected: fc.boolean(),
    }),
  ),
  /** A second rate limit that never refills and never runs out, so its tokens can be counted. */
  metered: fc.boolean(),
  hedge: oneIn(3, record({ after: pick(3, 40), attempts: pick(2, 3), budget: pick(false, { reserve: 1 }) })),
  coalesce: oneIn(3, record({ maxKeys: pick(1, 10), maxReplay: pick(1, 10) })),
  toggle: oneIn(4, record({ whenOff: pick('refuse', 'skip') })),
  background: oneIn(4, record({ concurrency: pick(1, 3), maxQueue: pick(0, 5) })),
  custom: oneIn(3, record({ around: pick('call', 'attempt'), does: pick('pass', 'wait', 'repeat', 'race', 'drop') })),
});

/** What the dependency does with one attempt. */
const answer = (healthy: boolean) =>
  record({
    // The rule for a fair chance learns from recent answers, so a healthy dependency is at most twice as slow as before.
    ms: healthy ? pick(6, 9, 12) : pick(0, 6, 30, SHORTEST_TIMEOUT, 400),
    items: healthy ? pick(1, 2) : pick(1, 0, 3),
    ending: healthy ? pick('well') : pick('well', 'well', 'error', 'error', 404, 429, 'throws at once'),
    obeysSignal: fc.boolean(),
  });

const call = (healthy: boolean) =>
  record({
    afterMs: pick(0, 0, 0, 3, 20, 120),
    key: pick('a', 'a', 'b'),
    priority: pick('normal', 'high', 'low'),
    signal: oneIn(
      2,
      fc.oneof(
        record({ ends: pick('never', 'before the call'), afterMs: pick(0) }),
        record({ ends: pick('abort'), afterMs: pick(0, 3, 6, 30, SHORTEST_TIMEOUT) }),
        record({ ends: pick('timeout'), afterMs: healthy ? limit : pick(6, 30, SHORTEST_TIMEOUT) }),
      ),
    ),
    /** For a stream: the reader's pause after each item, and when it stops reading. */
    pauseMs: pick(0, 0, 0, 10, 200),
    leaves: oneIn(4, pick('at the first item', 0, 6, 30)),
    /** What an operator does just before the call. */
    operator: oneIn(8, pick('toggles', 'resets', 'reconfigures')),
  });

export const scenes = (healthy: boolean) =>
  record({
    context: fc.boolean(),
    /** Whether metrics and a listener are on. */
    observed: pick(true, true, true, false),
    asksProvider: fc.boolean(),
    outer: mix,
    /** Each attempt of the outer method first calls an inner method, or its own method. */
    nested: oneIn(
      2,
      record({ inner: fc.option(mix, { nil: undefined, freq: 4 }), calls: pick(1, 2), passesSignal: fc.boolean() }),
    ),
    answers: fc.array(answer(healthy), { minLength: 1, maxLength: 6, size: 'max' }),
    calls: fc.array(call(healthy), { minLength: 1, maxLength: healthy ? 24 : 10, size: 'max' }),
  });

/** `scene` without all that would keep its calls off the fast path. */
export function forFastPath(scene: Scene): Scene {
  const simplify = ({ breaker, timeout, fallback, bulkhead, ...mix }: Mix): Mix => ({
    ...mix,
    ...Object.fromEntries(SLOW_POLICIES.map((policy) => [policy, undefined])),
    kind: 'promise',
    declaresKind: true,
    breaker: breaker && { ...breaker, keyed: false, countsSlowCalls: false },
    timeout: timeout && { attempt: SHORTEST_TIMEOUT },
    fallback: fallback?.source === 'stale' ? undefined : fallback,
    bulkhead: bulkhead && {
      ...bulkhead,
      maxQueue: 0,
      queueTimeout: undefined,
      adaptive: false,
      keyed: false,
      prioritised: false,
    },
  });
  const { outer, nested, answers, calls } = scene;
  return {
    ...scene,
    context: false,
    outer: simplify(outer),
    nested: nested?.inner && { ...nested, inner: simplify(nested.inner) },
    // The two paths take different numbers of promise turns, which would decide a race between things of one instant.
    answers: answers.map((answer) => ({ ...answer, ms: answer.ms || 6 })),
    calls: calls.map((call, index) => ({
      ...call,
      afterMs: call.afterMs + 1,
      signal: index % 4 === 3 ? call.signal : undefined,
    })),
  };
}

const SLOW_POLICIES = ['rateLimit', 'metered', 'hedge', 'coalesce', 'toggle', 'background', 'custom'];

export type Scene = ValueOf<ReturnType<typeof scenes>>;
export type Mix = Scene['outer'];
export type Answer = Scene['answers'][number];
export type PlannedCall = Scene['calls'][number];
