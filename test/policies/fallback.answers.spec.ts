import { describe, expect, it, jest } from '@jest/globals';
import { Scope } from '@nestjs/common';
import { Fallback, type StaleOptions } from 'nestjs-breakwater';
import { of } from 'rxjs';
import { Failure, ThrownFailure } from '../../lib/call/failure.js';
import { OptionPath } from '../../lib/options/option-path.js';
import { FallbackInterceptor } from '../../lib/policies/fallback/fallback.interceptor.js';
import { fallbackPolicy } from '../../lib/policies/fallback/fallback.policy.js';
import { StaleOwners } from '../../lib/policies/fallback/stale-owners.js';
import { outage, serviceWith } from '../pipeline/services.js';
import { startApp } from '../support/app.js';
import { fails, succeeds, type Behaviour } from '../support/dependency.js';
import { broken, protect } from '../support/protect.js';
import { advance } from '../support/time.js';
import { Bottom, siteWith, Top } from './coalesce-custom-fallback.links.js';

const stale = (options: Partial<StaleOptions> = {}) => ({ stale: { key: () => 'key', ...options } });
const parse = (sources: unknown) => fallbackPolicy.parse([sources], new OptionPath('Client.run'), 'Client.run');

/** An error that holds a fetch `Response` with an unread body. */
function errorWithBody() {
  const cancel = jest.fn(async () => {});
  const response = { bodyUsed: false, body: { cancel } };
  return { cancel, response, error: Object.assign(new Error('down'), { response }) };
}

function storeThat(set: (...args: any[]) => unknown = () => true) {
  return { get: async () => undefined, set: jest.fn(async (...args: any[]) => set(...args)) };
}

describe('options', () => {
  it.each([
    [
      { value: 1, error: broken },
      "Use a method's name, a function, { value }, { stale }, { error }, or a list of these",
    ],
    [{ error: 'down' }, /\berror\b.*function/],
    [stale({ store: { get() {} } as any }), 'it is not a Keyv'],
    [stale({ store: { set() {} } as any }), 'it is not a Keyv'],
  ])('refuse %j', async (source, message) => {
    const start = async () => protect('promise', [Fallback(source as any)]);
    await expect(start()).rejects.toThrow(message);
  });

  it.each([
    ['a value', [{ value: 1 }], true],
    ['a method and then an error', ['standIn', { error: broken }], true],
    ['only an error', [{ error: broken }], false],
  ])('tell the outbox whether %s can hide a failure', (_, sources, recovers) => {
    expect(fallbackPolicy.traits!(parse(sources))).toEqual({ recovers, mayAnswerNothing: true });
  });
});

describe('a fallback', () => {
  it.each([
    ['undefined', undefined, undefined],
    ['the last item of an Observable', of(1, 2), 2],
  ])('can answer a promise with %s', async (_, value, answer) => {
    const app = await protect('promise', [Fallback({ value })]);
    expect((await app.callThat(fails(outage))).result).toEqual([answer]);
    expect(app.eventsOf('fallback')).toMatchObject([{ method: 'Client.run', error: outage }]);
  });

  it('is logged with its position if its method is gone', async () => {
    const app = await protect('promise', [Fallback([stale(), 'standIn'])]);
    Object.assign(app.client, { standIn: undefined });
    expect((await app.callThat(fails(outage))).error).toBe(outage);
    expect(app.logs.texts('error')).toEqual([
      expect.stringMatching(/^Fallback 2 of Client.run failed TypeError: The fallback method "standIn" does not exist/),
    ]);
  });

  it.each([
    ['promise', 'frees', 1],
    ['promise', 'passes on', 0],
    ['observable', 'frees', 1],
    ['observable', 'passes on', 0],
  ] as const)('for a %s %s the response of the failure', async (kind, action, cancels) => {
    const { error, response, cancel } = errorWithBody();
    const app = await protect(kind, [Fallback(() => of(action === 'frees' ? 'other' : response))]);
    expect((await app.callThat(fails(error))).status).toBe('done');
    expect(cancel).toHaveBeenCalledTimes(cancels);
  });
});

describe('the link of a fallback', () => {
  function start() {
    const [top, bottom] = [new Top({ streams: false }), new Bottom()];
    new FallbackInterceptor(siteWith(), parse({ value: 'other' }), new StaleOwners(undefined), bottom).run(top, top);
    return { top, bottom };
  }

  it('answers with a fixed value at once', () => {
    const { top, bottom } = start();
    bottom.sink.fail(new Failure('failure', outage));
    expect(top.endings).toEqual([{ value: 'other' }]);
  });

  it.each([
    ['frees the response of a failure that a cancellation replaces', false, 1],
    ['leaves the response in the reason of a cancellation to the caller', true, 0],
  ])('%s', (_, isReason, cancels) => {
    const { top, bottom } = start();
    const { error, cancel } = errorWithBody();
    const failure = new ThrownFailure('failure', error);
    top.cancellation = isReason ? failure : new Failure('ignored', 'gone');
    bottom.sink.fail(failure);
    expect(top.endings).toEqual([top.cancellation]);
    expect(cancel).toHaveBeenCalledTimes(cancels);
  });
});

describe('stale results', () => {
  const sends =
    (count: number, end: Behaviour): Behaviour =>
    (attempt) => {
      for (let item = 0; item < count; item++) attempt.emit(item);
      end(attempt);
    };

  it('log a broken key at the first call', async () => {
    const app = await protect('promise', [Fallback(stale({ key: broken }))]);
    await app.callThat(succeeds());
    expect(app.logs.texts('error')).toEqual([expect.stringContaining('stale.key of Client.run failed')]);
  });

  it('hold a stream of 1,000 items', async () => {
    const app = await protect('observable', [Fallback(stale())]);
    await app.callThat(sends(999, succeeds()));
    expect((await app.callThat(fails())).items).toHaveLength(1000);
  });

  it('do not follow a longer stream that fails, and log nothing', async () => {
    const app = await protect('observable', [Fallback(stale(), { midStream: true })]);
    expect((await app.callThat(sends(1001, fails(outage)))).error).toBe(outage);
    expect(app.logs.texts('error')).toEqual([]);
  });

  it('are still good at exactly their ttl', async () => {
    const app = await protect('promise', [Fallback(stale({ ttl: 5000 }))]);
    await app.callThat(succeeds('good'));
    await advance(5000);
    expect((await app.callThat(fails())).result).toEqual(['good']);
  });

  it('are freed by one timer, at most once a second, which does not keep the process alive', async () => {
    const app = await protect('promise', [Fallback(stale({ ttl: 10 }))]);
    const setTimer = jest.spyOn(globalThis, 'setTimeout');
    for (let periods = 0; periods < 2; periods++) {
      await app.repeat(2, succeeds());
      await advance(1000);
    }
    const timers = setTimer.mock.results.map(({ value }, index) => ({
      ms: setTimer.mock.calls[index][1],
      keepsAlive: (value as NodeJS.Timeout).hasRef(),
    }));
    setTimer.mockRestore();
    expect(timers).toEqual(Array(2).fill({ ms: 1000, keepsAlive: false }));
    expect(jest.getTimerCount()).toBe(0);
  });

  it('work for a method that was passed on without its instance', async () => {
    const app = await protect('promise', [Fallback(stale())]);
    const { run } = app.client;
    app.dependency.does(succeeds('good'), fails());
    expect([await run(), await run()]).toEqual(['good', 'good']);
  });

  it.each([true, false])('of instances made with new stay apart (in an application: %s)', async (inApplication) => {
    const Crm = serviceWith([Fallback(stale())], 'Crm');
    if (inApplication) await startApp([Crm, { provide: 'other', useClass: class Other {}, scope: Scope.REQUEST }]);
    const [acme, globex] = [new Crm(), new Crm()];
    await acme.call(() => 'of acme');
    await expect(globex.call()).rejects.toBe(outage);
    expect(await acme.call()).toBe('of acme');
  });
});

describe('a stale store', () => {
  it('gets no item for an undefined value, since JSON would make it null', async () => {
    const store = storeThat();
    await new (serviceWith([Fallback(stale({ store }))]))().call(() => undefined);
    expect(store.set.mock.calls[0][1].items).toHaveLength(0);
  });

  it('is logged once for each outage', async () => {
    const answers = [false, false, true, false];
    const app = await protect('promise', [Fallback(stale({ store: storeThat(() => answers.shift()) }))]);
    await app.repeat(4, succeeds());
    const line = expect.stringContaining(
      'Results of Client.run cannot be written to its stale store Error: It was not stored',
    );
    expect(app.logs.texts('error')).toEqual([line, line]);
  });

  it('gets every result while it keeps up', async () => {
    const store = storeThat();
    const service = new (serviceWith([Fallback(stale({ store }))]))();
    for (let calls = 0; calls < 1010; calls++) await service.call(() => 'good');
    expect(store.set).toHaveBeenCalledTimes(1010);
  });

  it('comes with a remedy if several providers share it', async () => {
    const useClass = serviceWith([Fallback(stale({ store: storeThat() }))]);
    const app = await startApp(['acme', 'globex'].map((provide) => ({ provide, useClass })));
    expect(app.logs.texts('warn')).toEqual([
      expect.stringContaining(
        "so one can get another's result. Make sure that `key` tells them apart (it gets the instance as `this`), or remove `store`.",
      ),
    ]);
  });
});
