import { expect, it } from '@jest/globals';
import { BadRequestException } from '@nestjs/common';
import {
  CircuitBreaker,
  CircuitBreakerRegistry,
  FeatureToggle,
  FeatureToggles,
  Retry,
  Signal,
} from 'nestjs-breakwater';
import { RetryLater } from 'nestjs-breakwater/outbox';
import { eventually } from '../../support/eventually.js';
import { fail, freshName, type SharedApp } from '../harness.js';

/** A method under `@RetryLater` and `policies`, which remembers its runs. */
function deferrable(app: SharedApp, ...policies: ((...target: any[]) => any)[]) {
  const name = freshName('calls');
  const decorators: MethodDecorator = (...target) => policies.forEach((policy) => policy(...target));
  class Archive {
    @RetryLater(name)
    @decorators
    async sync(...args: unknown[]): Promise<void> {
      method.runs.push(args);
      return (await method.does(...args)) as void;
    }
  }
  app.parts.push(Archive);
  const method = {
    name,
    runs: [] as any[][],
    does: (..._args: any[]): unknown => method.runs.length === 1 && fail(),
    call: (...args: unknown[]) => app.replica.get(Archive).sync(...args),
  };
  return method;
}

export function retryLaterSuite(app: SharedApp) {
  const fine = deferrable(app);
  it('stores nothing of a call that succeeds', async () => {
    fine.does = () => {};
    await fine.call(1);

    expect([fine.runs, await app.replica.deliveries(fine.name)]).toEqual([[[1]], []]);
  });

  const retried = deferrable(app, Retry({ attempts: 2, backoff: 0 }));
  it('resolves a call that failed, and replays it through the policies below without storing it again', async () => {
    retried.does = () => retried.runs.length < 6 && fail();

    await expect(retried.call('entry')).resolves.toBeUndefined();
    await app.replica.reaches(retried, 'delivered');
    expect(retried.runs).toEqual(Array(6).fill(['entry']));
    expect(await app.replica.deliveries(retried.name)).toMatchObject([{ attempts: 2 }]);
  });

  const copied = deferrable(app);
  it('replays the arguments as they were at the call', async () => {
    class Dto {
      text = 'a\0';
    }
    const make = () => [
      { at: new Date(5), list: [undefined, new Date(6)], iso: '1970-01-01T00:00:00.000Z' },
      undefined,
      null,
    ];
    copied.does = (entry) => copied.runs.length === 1 && (entry.list.pop(), fail());
    await copied.call(...make(), new Dto());

    await app.replica.reaches(copied, 'delivered');
    expect(copied.runs[1]).toEqual([...make(), { text: 'a\0' }]);
  });

  const checked = deferrable(app);
  it.each<[string, unknown, RegExp]>([
    [
      'an object with methods',
      {
        order: new (class Order {
          total() {}
        })(),
      },
      /arguments\[0\].order: it is of class Order/,
    ],
    ['a Buffer', Buffer.from('a'), /of class Buffer/],
    ['a Set', new Set(), /of class Set/],
    ['a callback', () => {}, /a function/],
    ['a toJSON of its own', { toJSON: () => 'else' }, /toJSON/],
    ['more than 1 MB', 'x'.repeat(2 ** 20), /the most is 1048576/],
  ])('refuses %s on a good day, without running the method', async (_, argument, problem) => {
    checked.does = () => {};

    await expect(checked.call(argument)).rejects.toThrow(problem);
    expect(checked.runs).toEqual([]);
  });

  const switched = deferrable(app, FeatureToggle('archive.enabled'));
  const guarded = deferrable(app, CircuitBreaker({ name: 'archive' }));
  it('stores a refused call, which loses no attempt while it is refused', async () => {
    const [toggles, breaker] = [
      app.replica.get(FeatureToggles),
      app.replica.get(CircuitBreakerRegistry).get('archive')!,
    ];
    toggles.set('archive.enabled', false);
    breaker.setMode('forced-open');
    for (const method of [switched, guarded]) {
      method.does = () => {};
      await method.call(1);
      const refusals = new Set<string>();
      await eventually(async () => {
        const sql = 'select due_at::text from breakwater.deliveries where consumer = $1';
        expect(refusals.add((await app.replica.sql(sql, [method.name]))[0].due_at).size).toBeGreaterThan(4);
      });
      expect(method.runs).toEqual([]);
      if (method === switched) toggles.clear('archive.enabled');
      else breaker.setMode('auto');

      await app.replica.reaches(method, 'delivered');
      expect([method.runs, await app.replica.deliveries(method.name)]).toMatchObject([[[1]], [{ attempts: 1 }]]);
    }
  });

  const skipped = deferrable(app, FeatureToggle('archive.enabled', { whenOff: 'skip' }));
  it('keeps a stored call while a toggle would skip it, and stores no new one', async () => {
    const toggles = app.replica.get(FeatureToggles);
    skipped.does = () => skipped.runs.length === 1 && (toggles.set('archive.enabled', false), fail());
    await skipped.call('stored');
    await skipped.call('skipped');
    const waiting = "select from breakwater.deliveries where consumer = $1 and last_error like '%archive.enabled%'";
    await eventually(async () => expect(await app.replica.sql(waiting, [skipped.name])).toHaveLength(1));
    toggles.clear('archive.enabled');

    await app.replica.reaches(skipped, 'delivered');
    expect(skipped.runs).toEqual([['stored'], ['stored']]);
  });

  const rejected = deferrable(app);
  it('gives an ignored error to the caller, and makes a dead letter of one in a replay', async () => {
    rejected.does = () => (rejected.runs.length === 2 ? fail() : Promise.reject(new BadRequestException('no')));

    await expect(rejected.call(1)).rejects.toBeInstanceOf(BadRequestException);
    await rejected.call(2);
    await app.replica.reaches(rejected, 'dead');
    expect(rejected.runs).toEqual([[1], [2], [2]]);
  });

  for (const [name, error] of Object.entries({
    'an SQL constraint': { code: '23503', severity: 'ERROR' },
    'an SQL deadlock': { code: '40P01', severity: 'ERROR' },
    'gRPC CANCELLED': { code: 1, details: '', metadata: {} },
  })) {
    const uncounted = deferrable(app);
    it(`stores a call that fails with ${name}, and tries again after such a replay`, async () => {
      uncounted.does = () => uncounted.runs.length < 3 && Promise.reject(error);
      await uncounted.call();

      await app.replica.reaches(uncounted, 'delivered');
      expect(uncounted.runs).toHaveLength(3);
    });
  }

  const answered = deferrable(app, Retry({ attempts: 1, failOn: (status) => status === 500 }));
  it('tries again after a replay whose result matches failOn', async () => {
    answered.does = () => (answered.runs.length < 3 ? 500 : 200);
    await answered.call();

    await app.replica.reaches(answered, 'delivered');
    expect(answered.runs).toHaveLength(3);
  });

  const hopeless = deferrable(app);
  const everything = app.listener('everything', '*ry-later*');
  it('ends as a dead letter that holds up no other call, and that no wildcard hears', async () => {
    hopeless.does = (entry) =>
      (entry === 'poison' || hopeless.runs.filter(([run]) => run === entry).length === 1) && fail();
    await hopeless.call('poison');
    await hopeless.call('good');

    await app.replica.reaches(hopeless, 'dead', 'delivered');
    expect(await app.replica.deliveries(everything.name)).toEqual([]);
  });

  const joined = deferrable(app);
  it('is stored with a transaction that has begun, and gives the caller its error if it cannot be stored', async () => {
    joined.does = (entry) => joined.runs.filter(([run]) => run === entry).length === 1 && fail('archive down');
    const callAfter = (sql: string, entry: string, end = () => {}) =>
      app.replica.outbox.transaction(async (tx) => {
        await tx.query(sql);
        await joined.call(entry).then(end);
      });

    await expect(callAfter('select 1', 'undone', fail)).rejects.toThrow(/^down$/);
    await expect(callAfter('set transaction read only', 'unstorable')).rejects.toThrow('archive down');
    await callAfter('select 1', 'done');
    await app.replica.reaches(joined, 'delivered');
    expect(joined.runs.flat()).toEqual(['undone', 'unstorable', 'done', 'done']);
    expect(app.replica.logs.texts('error')).toContainEqual(expect.stringContaining('could not store a call'));
  });

  const writing = deferrable(app);
  it("commits the method's own transactions in a replay as in the first call", async () => {
    const ledger = await app.replica.createLedger();
    writing.does = async () => {
      await app.replica.outbox.transaction((tx) => ledger.write(tx, writing.runs.length));
      if (writing.runs.length < 3) fail();
    };
    await writing.call();

    await app.replica.reaches(writing, 'delivered');
    expect(await ledger.read()).toEqual(['1', '2', '3']);
  });

  const signals: AbortSignal[] = [];
  class Cancellable {
    @RetryLater('cancellable')
    async sync(end: string, @Signal() signal?: AbortSignal): Promise<void> {
      signals.push(signal!);
      if (end === 'hangs') await new Promise((_, reject) => signal!.addEventListener('abort', reject));
      if (signals.length === 2) fail();
    }
  }
  app.parts.push(Cancellable);
  it('does not store a call that its caller cancels, and gives a replay a signal of its own', async () => {
    const [early, late] = [new AbortController(), new AbortController()];
    const cancelled = app.replica.get(Cancellable).sync('hangs', early.signal);
    early.abort(new Error('gone'));
    await expect(cancelled).rejects.toThrow('gone');

    await app.replica.get(Cancellable).sync('fails', late.signal);
    late.abort();
    await app.replica.reaches({ name: 'cancellable' }, 'delivered');
    expect([signals.length, signals[2]!.aborted]).toEqual([3, false]);
  });
}
