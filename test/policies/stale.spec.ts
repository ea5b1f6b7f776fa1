import { describe, expect, it, jest } from '@jest/globals';
import { Keyv } from 'keyv';
import { CircuitBreaker, Fallback, FeatureToggle, FeatureToggles, type StaleOptions } from 'nestjs-breakwater';
import { firstValueFrom } from 'rxjs';
import { emits, fails, hangs, KINDS, STREAM_KINDS, succeeds, type Behaviour } from '../support/dependency.js';
import { broken, httpError, protect, type Protected } from '../support/protect.js';
import { advance } from '../support/time.js';

const stale = (options: Partial<StaleOptions> = {}) => ({ stale: { key: (query: any) => query, ...options } });
const down = fails('down');

async function ask(app: Protected, query: unknown, behaviour: Behaviour) {
  const [caller] = await app.repeat(1, behaviour, query);
  return caller.status === 'failed' ? { error: caller.error } : caller.result;
}

const streams =
  (items: unknown[], ending: Behaviour = (attempt) => attempt.end()): Behaviour =>
  (attempt) => {
    items.forEach((item) => attempt.emit(item));
    ending(attempt);
  };

describe.each([
  ['in memory', () => undefined],
  ['in a Keyv', () => new Keyv()],
])('stale results %s', (_, store) => {
  describe.each(KINDS)('of a method that returns %s', (kind) => {
    it('are the last good ones for that key and no other', async () => {
      const app = await protect(kind, [Fallback(stale({ store: store() }))]);
      await ask(app, 'ann', succeeds('old'));
      await ask(app, 'ann', succeeds({ news: [1] }));
      expect(await ask(app, 'ann', down)).toEqual([{ news: [1] }]);
      expect(await ask(app, 'bob', down)).toEqual({ error: 'down' });
      expect(app.logs.texts('error')).toEqual([]);
    });

    it('end at their ttl, however often served, and then leave it to the next fallback', async () => {
      const app = await protect(kind, [Fallback([stale({ store: store(), ttl: '1m' }), { value: 'other engine' }])]);
      await ask(app, 'q', succeeds('good'));
      await advance(59_999);
      expect(await ask(app, 'q', down)).toEqual(['good']);
      await advance(2);
      expect(await ask(app, 'q', down)).toEqual(['other engine']);
    });

    it('are neither stored nor served without a key', async () => {
      const app = await protect(kind, [Fallback(stale({ store: store() }))]);
      await ask(app, undefined, succeeds('private'));
      expect(await ask(app, 'undefined', down)).toEqual({ error: 'down' });
      await ask(app, 'undefined', succeeds('private'));
      expect(await ask(app, undefined, down)).toEqual({ error: 'down' });
    });
  });

  it.each([null, 0, '', false])('may be %p', async (value) => {
    const app = await protect('promise', [Fallback(stale({ store: store() }))]);
    await ask(app, 'q', succeeds(value));
    expect(await ask(app, 'q', down)).toEqual([value]);
  });

  describe.each(STREAM_KINDS)('of a stream: %s', (kind) => {
    it('hold up to 1,000 items', async () => {
      const app = await protect(kind, [Fallback(stale({ store: store() }))]);
      const items = Array.from({ length: 1000 }, (_, index) => index);
      await ask(app, 'fits', streams(items));
      expect(await ask(app, 'too long', streams([...items, 1000]))).toHaveLength(1001);
      expect(await ask(app, 'fits', down)).toEqual(items);
      expect(await ask(app, 'too long', down)).toEqual({ error: 'down' });
    }, 30_000);

    it('are not replaced by a stream that broke, nor appended to it', async () => {
      const app = await protect(kind, [Fallback(stale({ store: store() }), { midStream: true })]);
      await ask(app, 'q', streams([1, 2]));
      const [broke] = await app.repeat(1, streams([3], down), 'q');
      expect([broke.items, broke.error]).toEqual([[3], 'down']);
      expect(await ask(app, 'q', down)).toEqual([1, 2]);
    });

    it('do not pass a stream that was left early off as whole', async () => {
      const app = await protect(kind, [Fallback(stale({ store: store() }))]);
      (await app.repeat(1, emits('first'), 'q'))[0].leave();
      await advance();
      const [caller] = await app.repeat(1, down, 'q');
      expect([caller.items, caller.error]).toEqual([['first'], 'down']);
    });
  });

  it('serve an Observable that is read with firstValueFrom', async () => {
    const app = await protect('observable', [Fallback(stale({ store: store() }))]);
    app.dependency.does(succeeds('good'), down);
    await firstValueFrom(app.client.run('q'));
    await advance();
    expect(await firstValueFrom(app.client.run('q'))).toBe('good');
  });
});

it('covers an open circuit and a bad value, but not a 404', async () => {
  const breaker = CircuitBreaker({ consecutiveFailures: 1, failOn: (value) => value === 'bad' });
  const app = await protect('promise', [Fallback(stale()), breaker]);
  const notFound = httpError(404);
  await ask(app, 'q', succeeds('good'));
  expect(await ask(app, 'q', fails(notFound))).toEqual({ error: notFound });
  expect(await ask(app, 'q', succeeds('bad'))).toEqual(['good']);
  expect([app.breaker.state, await ask(app, 'q', hangs)]).toEqual(['open', ['good']]);
});

it("keeps neither another fallback's answer nor a skipped call", async () => {
  const decorators = [
    Fallback([stale(), (_error, query) => `${query} ${++made}`]),
    FeatureToggle('on', { whenOff: 'skip' }),
  ];
  const app = await protect('promise', decorators, { toggles: { on: false } });
  let made = 0;
  await ask(app, 'q', hangs);
  app.get(FeatureToggles).set('on', true);
  expect([await ask(app, 'q', down), await ask(app, 'q', down)]).toEqual([['q 1'], ['q 2']]);
});

it('forgets the least recently used result past max', async () => {
  const app = await protect('promise', [Fallback(stale({ max: '2' }))]);
  for (const query of 'abac') await ask(app, query, succeeds(query));
  const answers = [await ask(app, 'a', down), await ask(app, 'b', down), await ask(app, 'c', down)];
  expect(answers).toEqual([['a'], { error: 'down' }, ['c']]);
});

it.each([
  ['shares results between applications through a Keyv', new Keyv(), ['good']],
  ['keeps results in memory to one application', undefined, { error: 'down' }],
])('%s', async (_, store, expected) => {
  const fallback = Fallback(stale({ store }));
  await ask(await protect('promise', [fallback]), 'q', succeeds('good'));
  jest.useRealTimers();
  expect(await ask(await protect('promise', [fallback]), 'q', down)).toEqual(expected);
});

describe('a Keyv whose adapter', () => {
  const keyvThat = (answer: () => Promise<never>) =>
    new Keyv({ store: Object.assign(new Map(), { get: answer, set: answer }) });

  it('fails costs no call its answer or its own error, and is logged once', async () => {
    const app = await protect('promise', [
      Fallback(stale({ store: keyvThat(() => Promise.reject(new Error('no Redis'))) })),
    ]);
    expect([await ask(app, 'q', succeeds(1)), await ask(app, 'q', succeeds(2))]).toEqual([[1], [2]]);
    expect(app.logs.texts('error')).toEqual([expect.stringContaining('Client.run cannot be written')]);
    expect(await ask(app, 'q', down)).toEqual({ error: 'down' });
  });

  it('is silent delays no success, and a fallback by one second', async () => {
    const store = keyvThat(() => new Promise(() => {}));
    const app = await protect('promise', [Fallback([stale({ store }), { value: 'next' }])]);
    expect(await ask(app, 'q', succeeds())).toEqual(['ok']);
    const [caller] = await app.repeat(1, down, 'q');
    await advance(999);
    expect(caller.status).toBe('pending');
    await advance(1);
    expect(caller.result).toEqual(['next']);
  });

  it('is silent is left with at most 1,000 writes', async () => {
    const write = jest.fn(() => new Promise<never>(() => {}));
    const app = await protect('promise', [Fallback(stale({ store: keyvThat(write) }))]);
    app.dependency.does(succeeds());
    for (let query = 0; query < 1100; query++) await app.client.run(query);
    await advance();
    expect(write).toHaveBeenCalledTimes(1000);
  });
});

it.each([
  ['throws', broken],
  ['returns an object', () => ({}) as string],
])('runs the call, and logs once, when the key of a stale result %s', async (_, key) => {
  const app = await protect('promise', [Fallback([stale({ key }), { value: 'spare' }])]);
  expect(await ask(app, 'q', succeeds('good'))).toEqual(['good']);
  expect(await ask(app, 'q', down)).toEqual(['spare']);
  expect(app.logs.texts('error')).toEqual([expect.stringContaining('stale.key of Client.run failed')]);
});
