import { describe, expect, it } from '@jest/globals';
import { Hedge, RateLimit, ResilienceService } from 'nestjs-breakwater';
import { Runtime } from '../../lib/pipeline/runtime.js';
import type { BucketStore, Charge } from '../../lib/policies/rate-limit/bucket.js';
import { ChargeQueue } from '../../lib/policies/rate-limit/charge-queue.js';
import { rateLimitPolicy } from '../../lib/policies/rate-limit/rate-limit.policy.js';
import { TokenBucket } from '../../lib/policies/rate-limit/token-bucket.js';
import { succeeds } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance } from '../support/time.js';

/** A bucket that must ask its store for every token. The test gives the answers. */
class StoredBucket extends TokenBucket {
  readonly asked = new ChargeQueue();
  wait = 0;

  override tryTake() {
    return false;
  }

  override waitFor() {
    return this.wait;
  }

  override queue(charge: Charge) {
    return this.asked.join(charge);
  }

  /** How much longer the first waiter may wait. */
  get patience() {
    return this.asked.first!.value.deadline - performance.now();
  }

  grant() {
    this.asked.first!.serve();
    return advance();
  }

  deny(wait: number) {
    this.wait = wait;
    this.asked.first!.dismiss();
    return advance();
  }
}

class StoreModule {}

async function start(...decorators: Parameters<typeof protect>[1]) {
  const buckets: Record<string, StoredBucket> = {};
  const store: BucketStore = { create: (name, _key, rate) => (buckets[name] = new StoredBucket(rate)) };
  const useFactory = (runtime: Runtime) => runtime.states.of(rateLimitPolicy).useStore(store);
  const providers = [{ provide: 'store', inject: [Runtime], useFactory }];
  const app = await protect('promise', decorators, {}, { imports: [{ module: StoreModule, providers }] });
  return { ...app, buckets, store, limiters: app.get(Runtime).states.of(rateLimitPolicy) };
}

const local = { name: 'local', limit: 1, per: '1h' };
const shared = { name: 'api', limit: 10, per: '1s', maxWait: 500, shared: true };

describe('one shared limit', () => {
  it('gives the store maxWait, and starts the attempt when the store grants a token', async () => {
    const app = await start(RateLimit(shared));
    const caller = await app.callThat(succeeds());
    expect([caller.status, app.buckets.api.patience]).toEqual(['pending', 500]);
    await app.buckets.api.grant();
    expect(caller.result).toEqual(['ok']);
  });

  it.each([
    [500, 100],
    [0, 100],
    [0, 0],
  ])('with a maxWait of %i, refuses a call that the store denies for %i ms', async (maxWait, retryAfterMs) => {
    const app = await start(RateLimit({ ...shared, maxWait }));
    const caller = await app.call();
    await app.buckets.api.deny(retryAfterMs);
    expect(caller.error).toMatchObject({ policy: 'api', retryAfterMs });
  });

  it('lets a hedge wait for the answer of the store, and not for a token', async () => {
    const app = await start(Hedge({ after: 100, budget: false }), RateLimit(shared));
    await app.call();
    await app.buckets.api.grant();
    await advance(100);
    expect(app.buckets.api.patience).toBe(0);
    await app.buckets.api.grant();
    expect(app.attempts).toHaveLength(2);
  });
});

describe('a shared limit among others', () => {
  it('holds a local token only until the store answers, and then waits without it', async () => {
    const app = await start(RateLimit(local), RateLimit(shared));
    const available = () => app.limiters.byName.get('local')!.snapshot().available;
    const caller = await app.callThat(succeeds());
    expect([available(), app.buckets.api.patience]).toEqual([0, 0]);
    await app.buckets.api.deny(100);
    expect([available(), app.buckets.api.patience]).toEqual([1, 500]);
    await app.buckets.api.grant();
    expect([available(), caller.result]).toEqual([0, ['ok']]);
  });

  it('asks for each shared limit once, and starts the attempt when all have answered', async () => {
    const app = await start(RateLimit(shared), RateLimit({ ...shared, name: 'other' }));
    const callers = await app.repeat(2, succeeds());
    await app.buckets.api.grant();
    await app.buckets.other.grant();
    await app.buckets.other.grant();
    expect(callers.map(({ status }) => status)).toEqual(['done', 'pending']);
    await app.buckets.api.grant();
    expect(callers[1].status).toBe('done');
  });
});

describe('the store', () => {
  it('takes over the buckets of shared limits only', async () => {
    const app = await start(RateLimit(local), RateLimit(shared));
    await app.callThat(succeeds());
    const earlier = app.buckets.api;
    await earlier.grant();
    app.limiters.useStore(app.store);
    expect(app.limiters.shared().map(({ name }) => name)).toEqual(['api']);
    expect((await app.call()).error).toMatchObject({ policy: 'local' });
    expect(app.buckets.api).not.toBe(earlier);
  });

  it.each([undefined, 'ann'])('gets the bucket of the key %p when a limit becomes shared', async (key) => {
    const app = await start(RateLimit({ ...shared, shared: false, key: () => key }));
    await app.callThat(succeeds());
    app.get(ResilienceService).reconfigure('api', { rateLimit: { shared: true } });
    await app.call();
    expect(app.buckets.api.asked.size).toBe(1);
  });

  it('can have the bucket of a fixed limit before the first call', async () => {
    const app = await start(RateLimit(shared));
    const limiter = app.limiters.byName.get('api')!;
    expect(limiter.buckets()).toEqual([]);
    expect(limiter.unkeyedBucket()?.rate.limit).toBe(10);
  });

  it('has the bucket of a limit function only after the first call', async () => {
    const app = await start(RateLimit({ ...shared, limit: () => 3 }));
    const limiter = app.limiters.byName.get('api')!;
    expect(limiter.unkeyedBucket()).toBeUndefined();
    await app.call();
    expect(limiter.unkeyedBucket()?.rate.limit).toBe(3);
  });

  it('is required at the option shared', async () => {
    await expect(protect('promise', [RateLimit(shared)])).rejects.toThrow(
      'shared: a shared limit needs Redis. Import RedisResilienceModule.forRoot({ url, prefix })',
    );
  });
});
