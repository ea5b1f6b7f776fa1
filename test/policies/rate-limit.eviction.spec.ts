import { describe, expect, it, jest } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { CircuitBreakerHealthIndicator, RateLimit, ResilienceService, type RateLimitOptions } from 'nestjs-breakwater';
import { ResilienceModule } from 'nestjs-breakwater';
import { afterThisTest, compile, type TestApp } from '../support/app.js';
import { fails, hangs, succeeds } from '../support/dependency.js';
import { httpError, protect } from '../support/protect.js';
import { advance } from '../support/time.js';

const HOUR = 3_600_000;
const byUser = { name: 'api', limit: 1, per: '1h', key: (user: string) => user };
const health = async (app: TestApp) =>
  (await app.get(CircuitBreakerHealthIndicator).isHealthy('app', { degraded: true })).app;

async function start(options: RateLimitOptions, others: Parameters<typeof protect>[1] = []) {
  const app = await protect('promise', [RateLimit({ ...byUser, ...options }), ...others]);
  app.dependency.does(succeeds());
  await advance(HOUR);
  return {
    ...app,
    async callAs(...users: string[]) {
      const statuses = [];
      for (const user of users) statuses.push((await app.call(user)).status);
      return statuses;
    },
    lost: () => app.eventsOf('rate-limit-eviction').map(({ key }) => key),
    resize: (maxKeys: number) => app.get(ResilienceService).reconfigure('api', { rateLimit: { maxKeys } }),
  };
}

describe('a key that is forgotten before its bucket is full', () => {
  it('is reported in the log and in health', async () => {
    const app = await start({ maxKeys: 1 });
    jest.setSystemTime(new Date('2030-01-01T00:00:00Z'));
    await app.callAs('ann', 'bob', 'eve');
    expect(app.logs.texts('warn')).toEqual([
      expect.stringContaining(
        'The rate limit "api" has more than 1 keys in use. It forgets some of them, and those can exceed their limit. Raise maxKeys.',
      ),
    ]);
    expect(await health(app)).toMatchObject({
      rateLimitEvictions: { api: { evicted: 2, maxKeys: 1, lastEvictedAt: '2030-01-01T00:00:00.000Z' } },
    });
  });

  it.each([
    ['for at least a minute', { per: '1s' }, [succeeds()], 60_000],
    ['until the bucket would be full', {}, [succeeds()], HOUR],
    ['until it would be full after its waiters', { maxWait: '1h' }, [succeeds(), succeeds()], 2 * HOUR],
    [
      'until its pause would end',
      { per: '1s', pauseOnRetryAfter: true },
      [fails(httpError(429, { 'retry-after': '120' }))],
      120_000,
    ],
  ])('degrades health %s', async (_, options, calls, ms) => {
    const app = await start({ maxKeys: 1, ...options });
    for (const behaviour of calls) await app.repeat(1, behaviour, 'ann');
    await app.repeat(1, succeeds(), 'bob');
    await advance(ms - 1);
    expect((await health(app)).status).toBe('degraded');
    await advance(1);
    expect((await health(app)).status).toBe('up');
  });

  it('degrades health while any limit still misses a key', async () => {
    const app = await start({ maxKeys: 1 }, [RateLimit({ ...byUser, name: 'brief', per: '1s', maxKeys: 1 })]);
    await app.callAs('ann', 'bob');
    await advance(120_000);
    expect((await health(app)).status).toBe('degraded');
  });

  it('does not fail the call when nobody listens to events', async () => {
    const builder = Test.createTestingModule({
      imports: [ResilienceModule.forRoot({ policies: { api: { rateLimit: { limit: 1, per: '1h', maxKeys: 1 } } } })],
    });
    const service = (await (await compile(builder)).init()).get(ResilienceService);
    const answers = ['ann', 'bob'].map((key) => service.execute('api', () => key, { key }));
    expect(await Promise.all(answers)).toEqual(['ann', 'bob']);
  });
});

describe('at maxKeys', () => {
  it('forgets a full bucket before an older one, each time', async () => {
    const app = await start({ limit: 10, per: '10s', maxKeys: 2 });
    await app.repeat(10, succeeds(), 'greedy');
    for (const user of ['ann', 'bob', 'eve']) {
      await app.callAs(user);
      await advance(1000);
    }
    expect(app.lost()).toEqual([]);
  });

  it('reports no loss for a full bucket among many keys', async () => {
    const app = await start({ maxKeys: 130 });
    await Promise.all(Array.from({ length: 131 }, (_, user) => app.client.run(String(user))));
    await advance(HOUR);
    await app.callAs('ann');
    expect(app.lost()).toEqual(['0']);
  });

  it('makes room for a key that returns by forgetting a random one', async () => {
    const app = await start({ maxKeys: 2 });
    const random = jest.spyOn(Math, 'random').mockReturnValue(0.5);
    afterThisTest(() => random.mockRestore());
    await app.callAs('ann', 'bob', 'eve', 'ann');
    expect(app.lost()).toEqual(['ann', 'eve']);
  });

  it.each([
    ['is a loss if its cost may be corrected', { actualCost: () => 1 }, ['ann']],
    ['is no loss if its cost is final', {}, []],
    ['is no loss to a quota that no other limit follows', { inbound: true }, []],
  ])('forgetting the full bucket of a running call %s', async (_, options, lost) => {
    const app = await start({ maxKeys: 1, ...options });
    await app.repeat(1, hangs, 'ann');
    await advance(HOUR);
    await app.callAs('bob');
    expect(app.lost()).toEqual(lost);
  });
});

describe('a new maxKeys', () => {
  it('keeps more keys when it is larger', async () => {
    const app = await start({ maxKeys: 1 });
    await app.callAs('ann');
    app.resize(3);
    expect(await app.callAs('bob', 'eve', 'ann', 'bob')).toEqual(['done', 'done', 'failed', 'failed']);
    expect(app.lost()).toEqual([]);
  });

  it('forgets the least recently used keys when it is smaller, and keeps the order of the others', async () => {
    const app = await start({});
    await app.callAs('ann', 'bob', 'eve', 'joe');
    app.resize(2);
    expect(app.lost()).toEqual(['ann', 'bob']);
    expect(await app.callAs('kim', 'joe')).toEqual(['done', 'failed']);
    expect(app.lost()).toEqual(['ann', 'bob', 'eve']);
  });

  it('forgets full buckets first', async () => {
    const app = await start({ limit: 2, per: '2s' });
    await app.callAs('greedy', 'greedy', 'modest');
    await advance(1000);
    app.resize(1);
    expect(await app.callAs('greedy', 'greedy')).toEqual(['done', 'failed']);
    expect(app.lost()).toEqual([]);
  });
});
