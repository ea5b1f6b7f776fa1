import { describe, expect, it, jest } from '@jest/globals';
import { Test } from '@nestjs/testing';
import {
  CallTimeoutError,
  FailedResultError,
  ResilienceError,
  ResilienceEvents,
  ResilienceModule,
  Retry,
} from 'nestjs-breakwater';
import { lastValueFrom, of } from 'rxjs';
import { FailedResult, Failure } from '../../lib/call/failure.js';
import { callBeingReported } from '../../lib/call/outcome-reporter.js';
import { outage, serviceWith } from '../pipeline/services.js';
import { compile, startApp } from '../support/app.js';
import { after, Caller, fails, succeeds } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance, sleep, useFakeTime } from '../support/time.js';

const once = () => Retry({ attempts: 1 });
const timeout = () => new CallTimeoutError({ policy: 'stock', method: 'Stock.get', phase: 'attempt', timeoutMs: 5 });

describe('the body that a client gets', () => {
  class QuotaError extends ResilienceError {
    constructor() {
      super('QUOTA', 503, 'tenant 7 has no quota', { policy: 'quota' });
    }
  }

  it.each([
    [504, 'TIMEOUT', 'The request took too long.', timeout],
    [503, 'QUOTA', 'The service is temporarily unavailable.', () => new QuotaError()],
  ])('has no internal name: %i %s', (statusCode, error, message, create) => {
    useFakeTime();
    jest.setSystemTime(0);
    expect(create().getResponse()).toEqual({ statusCode, error, message, timestamp: '1970-01-01T00:00:00.000Z' });
  });
});

it('a FailedResultError names the method, and keeps its result out of logs', () => {
  const error = new FailedResultError('Stock.get', 'secret');
  expect([String(error), error.result]).toEqual(['FailedResultError: Stock.get: the result matched failOn', 'secret']);
  expect(Object.keys(error)).not.toContain('result');
});

describe('an outcome event', () => {
  it.each([
    ['a text code', Object.assign(new Error('secret'), { code: 'EPIPE' }), { name: 'Error', code: 'EPIPE' }],
    ['a number code', Object.assign(new Error('secret'), { code: 11000 }), { name: 'Error', code: 11000 }],
    ['objects as name and code', { name: { secret: 1 }, code: { secret: 2 } }, {}],
    ['nothing', null, {}],
  ])('shows in JSON only a summary of an error with %s', async (_, error, summary) => {
    const { callThat, events } = await protect('promise', [once()]);
    await callThat(fails(error));
    expect(JSON.parse(JSON.stringify(events[0])).error).toEqual(summary);
    expect(Object.keys(events[0]!)).not.toContain('error');
  });

  it('shows in JSON the message of our own error', async () => {
    const { callThat, events } = await protect('promise', [once()]);
    const error = timeout();
    await callThat(fails(error));
    expect(JSON.parse(JSON.stringify(events[0])).error).toMatchObject({ code: 'TIMEOUT', message: error.message });
  });

  it('has no error after a success', async () => {
    const { callThat, events } = await protect('promise', [once()]);
    await callThat(succeeds());
    expect(JSON.parse(JSON.stringify(events[0]))).not.toHaveProperty('error');
  });

  it('has the duration of a failure, and its call is known only to its listeners', async () => {
    const { call, dependency, get, events } = await protect('promise', [once()]);
    const reported: unknown[] = [];
    get(ResilienceEvents).events$.subscribe(() => reported.push(callBeingReported()?.args[0]));
    await advance(1000);
    dependency.does(after(30, fails()));
    await call('order 7');
    await advance(30);
    expect(events).toMatchObject([{ type: 'failure', durationMs: 30 }]);
    expect([reported, callBeingReported()]).toEqual([['order 7'], undefined]);
  });

  it('is sent once for the first call of a stream whose return kind is unknown', async () => {
    class Feed {
      @once()
      read(): any {
        return of(1);
      }
    }
    const { get, events } = await startApp([Feed]);
    await lastValueFrom(get(Feed).read());
    expect(events.map(({ type }) => type)).toEqual(['success']);
  });

  describe.each([
    ['succeeds', () => sleep(10), 'done'],
    ['fails', () => sleep(10).then(() => Promise.reject(outage)), 'failed'],
  ])('of a call that %s', (_, work, status) => {
    async function start(options = {}) {
      const Service = serviceWith([Retry({ attempts: 1, budget: false, ...options })]);
      const builder = Test.createTestingModule({ imports: [ResilienceModule.forRoot()], providers: [Service] });
      const module = await (await compile(builder)).init();
      useFakeTime();
      const seen: unknown[] = [];
      return {
        seen,
        call: () => new Caller('promise', module.get(Service).call(work)),
        listen: () => module.get(ResilienceEvents).events$.subscribe((event) => seen.push(event)),
      };
    }

    it('is not sent to a late listener if nothing measured the duration', async () => {
      const { call, listen, seen } = await start();
      const caller = call();
      listen();
      await advance(10);
      expect([caller.status, seen]).toEqual([status, []]);
    });

    it('may lose its last listener during the call', async () => {
      const { call, listen, seen } = await start({ failOn: () => false });
      const subscription = listen();
      const caller = call();
      subscription.unsubscribe();
      await advance(10);
      expect([caller.status, seen]).toEqual([status, []]);
    });
  });
});

describe('a failure that a policy does not hold against the dependency', () => {
  it('keeps its error as a refusal', () => {
    expect(new Failure('failure', outage).excused()).toMatchObject({ outcome: 'refusal', error: outage });
  });

  it('keeps its result, and may still be retried', () => {
    const failure = new FailedResult('Stock.get', 'busy').uncounted();
    expect(failure).toMatchObject({ outcome: 'failure', result: 'busy', counts: false, retryable: true });
  });
});
