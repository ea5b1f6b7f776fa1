import { describe, expect, it } from '@jest/globals';
import { CircuitBreaker, Retry, Returns } from 'nestjs-breakwater';
import { concat, of, take, tap, throwError, type Observable } from 'rxjs';
import { outage } from '../pipeline/services.js';
import { startApp } from '../support/app.js';
import { Caller, fails, STREAM_KINDS, succeeds } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';

describe('ignore', () => {
  class Rejection {}
  function OldError() {}
  OldError.prototype = Object.create(Error.prototype);
  function SchemaError() {}
  Object.defineProperty(SchemaError, Symbol.hasInstance, { value: (error: object) => 'issues' in error });
  function isExpected(error: object) {
    return 'expected' in error;
  }

  it.each([
    ['a class that is no Error', Rejection, new Rejection()],
    ['a function that inherits from Error', OldError, Object.create(OldError.prototype)],
    ['a function with its own instanceof', SchemaError, { issues: [] }],
    ['a predicate that is declared with function', isExpected, { expected: true }],
  ])('takes %s', async (_, matcher, error) => {
    const { callThat, events } = await protect('promise', [CircuitBreaker({ ignore: matcher as never })]);
    await callThat(fails(error));
    await callThat(fails(outage));
    expect(events.map(({ type }) => type)).toEqual(['ignored', 'failure']);
  });
});

it('classify leaves an error to the next rule without a log line', async () => {
  const { callThat, events, logs } = await protect('promise', [CircuitBreaker({ classify: () => undefined })]);
  await callThat(fails());
  expect(events.map(({ type }) => type)).toEqual(['failure']);
  expect([...logs.texts('error'), ...logs.texts('warn')]).toEqual([]);
});

it('the failOn of two decorators add up', async () => {
  const { callThat, events } = await protect('promise', [
    CircuitBreaker({ failOn: (value) => value === 'a' }),
    Retry({ attempts: 1, failOn: (value) => value === 'b' }),
  ]);
  for (const value of ['a', 'b', 'c']) await callThat(succeeds(value));
  expect(events.map(({ type }) => type)).toEqual(['failure', 'failure', 'success']);
});

it.each([
  [null, undefined],
  [7n, '7'],
])('the key %p is the same as %p', async (first, second) => {
  const { repeat } = await protect('promise', [CircuitBreaker({ key: (key) => key, consecutiveFailures: 1 })]);
  await repeat(1, fails(), first);
  expect((await repeat(1, succeeds(), second))[0]!.error).toMatchObject({ code: 'CIRCUIT_OPEN' });
  expect((await repeat(1, succeeds(), 'other'))[0]!.result).toEqual(['ok']);
});

describe('startsAt', () => {
  const startsAt = (item: unknown) => item === 'start';

  it.each(STREAM_KINDS)('of any decorator starts the stream, and later items pass at once (%s)', async (kind) => {
    const policies = [CircuitBreaker({ startsAt: () => false }), Retry({ startsAt })];
    const { call, dependency } = await protect(kind, policies);
    const caller = await call();
    for (const item of ['header', 'start', 'text']) dependency.latest.emit(item);
    await advance();
    expect(caller.items).toEqual(['header', 'start', 'text']);
  });

  class Feed {
    @Retry({ startsAt })
    @Returns('async-iterable')
    iterate(source: Observable<string>): any {
      return source;
    }

    @Retry({ startsAt })
    @Returns('observable')
    observe(source: Observable<string>): Observable<string> {
      return source;
    }
  }

  it('gives a slow reader the held items before a later error', async () => {
    const { get } = await startApp([Feed]);
    useFakeTime();
    const source = concat(
      of('header', 'start'),
      throwError(() => outage),
    );
    const caller = new Caller('async-iterable', get(Feed).iterate(source));
    await advance();
    expect([caller.items, caller.error]).toEqual([['header', 'start'], outage]);
  });

  it.each([
    ['before the start', ['header', 'trailer']],
    ['after the start', ['header', 'start']],
  ])('reports one success if the consumer leaves among the items of a stream that ends %s', async (_, items) => {
    const { get, events } = await startApp([Feed]);
    const stream = get(Feed).observe(of(...items));
    const caller = new Caller('observable', stream.pipe(take(1)));
    expect([caller.result, events.map(({ type }) => type)]).toEqual([['header'], ['success']]);
  });

  it('fails the stream if its caller aborts among the last held items', async () => {
    const { client, dependency, events } = await protect('observable', [Retry({ startsAt })]);
    const controller = new AbortController();
    const stream: Observable<unknown> = client.run(1, controller.signal);
    const taken: unknown[] = [];
    const takeAndAbort = (item: unknown) => {
      taken.push(item);
      controller.abort('enough');
    };
    const caller = new Caller('observable', stream.pipe(tap(takeAndAbort)));
    dependency.latest.emit('header');
    dependency.latest.succeed('trailer');
    expect([taken, caller.error, events.map(({ type }) => type)]).toEqual([['header'], 'enough', ['ignored']]);
  });
});
