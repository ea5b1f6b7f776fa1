import { AsyncLocalStorage } from 'node:async_hooks';
import { getEventListeners } from 'node:events';
import { describe, expect, it } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { Background, Retry, Timeout } from 'nestjs-breakwater';
import { serviceWith, startService } from '../pipeline/services.js';
import { startApp, type TestApp } from '../support/app.js';
import { after, Caller, fails, hangs, succeeds } from '../support/dependency.js';
import { broken, protect } from '../support/protect.js';
import { advance, sleep, useFakeTime } from '../support/time.js';

it('answers before the work starts, and never with its result', async () => {
  const app = await protect('promise', [Background()]);
  app.dependency.does(succeeds());
  expect(await app.client.run('line')).toBeUndefined();
  expect(app.attempts).toHaveLength(0);
  await advance();
  expect(app.attempts).toMatchObject([{ argument: 'line' }]);
});

it('runs ten at once, queues 10,000 and drops the rest', async () => {
  const app = await protect('promise', [Background({ drainTimeout: 0 })]);
  for (let calls = 0; calls < 10_011; calls++) void app.client.run();
  await advance();
  expect([app.attempts.length, app.eventsOf('dropped').length]).toEqual([10, 1]);
}, 30_000);

it('keeps the order, counts each dropped call, and logs them once in ten seconds', async () => {
  const app = await protect('promise', [Background({ concurrency: '1', maxQueue: '2', drainTimeout: 0 })]);
  app.dependency.does(after(10_000, succeeds()));
  for (const line of 'abcde') expect((await app.call(line)).status).toBe('done');
  await advance(10_001);
  for (const line of 'fg') await app.call(line);
  await advance(40_000);
  expect(app.attempts.map(({ argument }) => argument).join('')).toBe('abcf');
  expect(app.eventsOf('dropped').map(({ total }) => total)).toEqual([1, 2, 3]);
  expect(app.logs.texts('warn')).toEqual([
    expect.stringMatching(/Client\.run.*queue is full.*so far: 1/),
    expect.stringMatching(/so far: 3/),
  ]);
});

it.each([
  ['rejects', fails(new Error('disk full')), /disk full/],
  ['throws at once', broken, /a bug/],
  ['times out', hangs, /timeout/],
])('logs and reports work that %s, and goes on to the next', async (_, behaviour, cause) => {
  const app = await protect('promise', [Background({ concurrency: 1 }), Timeout(100)]);
  const caller = await app.callThat(behaviour, succeeds());
  await app.call();
  await advance(200);
  expect(caller.status).toBe('done');
  expect(app.logs.texts('error')).toEqual([expect.stringMatching(/Client\.run failed in the background/)]);
  expect(app.logs.texts('error')[0]).toMatch(cause);
  expect([app.eventsOf('failure').length, app.eventsOf('success').length]).toEqual([1, 1]);
});

it.each(['before', 'after'])('runs and retries work whose caller aborted %s the call', async (when) => {
  const app = await protect('promise', [Background(), Retry({ backoff: 10 })]);
  const controller = new AbortController();
  app.dependency.does(after(5, fails()), succeeds());
  if (when === 'before') controller.abort();
  const caller = await app.call('line', controller.signal);
  controller.abort();
  await advance(100);
  expect(caller.status).toBe('done');
  expect(app.attempts.map(({ signal }) => signal.aborted)).toEqual([false, false]);
});

it('outlives the timeout of the call that started it', async () => {
  const [Audit, Chat] = [serviceWith([Background()], 'Audit'), serviceWith([Timeout(10)], 'Chat')];
  const app = await startApp([Audit, Chat], { context: true });
  useFakeTime();
  const answer = app.get(Chat).call(() =>
    app
      .get(Audit)
      .call(() => sleep(50))
      .then(() => sleep(100)),
  );
  const caller = new Caller('promise', answer);
  await advance(100);
  expect(caller.error).toMatchObject({ code: 'TIMEOUT' });
  expect(app.eventsOf('success')).toMatchObject([{ method: 'Audit.call' }]);
});

it("runs queued work in its caller's async context", async () => {
  const user = new AsyncLocalStorage<string>();
  const seen: unknown[] = [];
  const { service, module } = await startService([Background({ concurrency: 1 })]);
  for (const name of ['ann', 'bob']) await user.run(name, () => service.call(() => seen.push(user.getStore())));
  await module.close();
  expect(seen).toEqual(['ann', 'bob']);
});

describe('shutdown', () => {
  const close = (app: TestApp) => new Caller('promise', app.module.close());

  it('waits for running and queued work', async () => {
    const app = await protect('promise', [Background({ concurrency: 1 })]);
    await app.repeat(3, after(1000, succeeds()));
    const closing = close(app);
    await advance(2999);
    expect(closing.status).toBe('pending');
    await advance(1);
    expect([closing.status, app.eventsOf('success').length]).toEqual(['done', 3]);
  });

  it('cancels and reports what is left after ten seconds in all, and drops later calls', async () => {
    const app = await protect('promise', [Background({ concurrency: 1 })]);
    await app.repeat(3, hangs);
    const closing = close(app);
    await advance(9999);
    expect(closing.status).toBe('pending');
    await advance(1);
    expect(closing.status).toBe('done');
    expect((await app.call()).status).toBe('done');
    expect(app.attempts.map(({ signal }) => signal.aborted)).toEqual([true]);
    expect(app.logs.texts('error')).toEqual([expect.stringContaining('cancelled 1 running and dropped 2 queued')]);
    expect(app.logs.texts('warn')).toEqual([expect.stringContaining('the application has shut down')]);
  });

  it('keeps to drainTimeout when the work never waits for anything', async () => {
    const { service, module, logs } = await startService([Background({ concurrency: 1, drainTimeout: 20 })]);
    const giveUpAt = performance.now() + 20_000;
    const again = () => performance.now() < giveUpAt && service.call(again);
    await service.call(again);
    await module.close();
    expect(logs.texts('error')).toEqual([expect.stringContaining('shutdown cancelled')]);
  }, 30_000);

  it('does not spend drainTimeout on requests that keep coming until the server closes', async () => {
    const Audit = serviceWith([Background()]);
    let traffic: NodeJS.Timeout | undefined = undefined;
    const server = { provide: 'server', useValue: { beforeApplicationShutdown: () => clearInterval(traffic) } };
    const app = await startApp([Audit, server]);
    const audit = app.get(Audit);
    useFakeTime();
    traffic = setInterval(() => audit.call(() => sleep(100)), 30);
    await advance(200);
    const closing = close(app);
    await advance(1000);
    expect([closing.status, app.eventsOf('success').length]).toEqual(['done', audit.runs]);
    expect(app.logs.texts('error')).toEqual([]);
  });

  it('waits for work that the work starts on another method', async () => {
    const [Second, First] = [serviceWith([Background()], 'Second'), serviceWith([Background()], 'First')];
    const app = await startApp([Second, First]);
    await app.get(First).call(() => sleep(5).then(() => app.get(Second).call(() => sleep(5))));
    await app.module.close();
    expect(app.eventsOf('success').map(({ method }) => method)).toEqual(['First.call', 'Second.call']);
  });

  it('drains before a provider closes its connection in onModuleDestroy, and again after', async () => {
    const order: string[] = [];

    @Injectable()
    class Database {
      @Background()
      async save(line: string) {
        await sleep(5);
        order.push(line);
      }

      async onModuleDestroy() {
        order.push('closed');
        await this.save('goodbye');
      }
    }
    @Module({ providers: [Database] })
    class DatabaseModule {}

    const app = await startApp([], {}, { imports: [DatabaseModule] });
    await app.get(Database).save('saved');
    await app.module.close();
    expect(order).toEqual(['saved', 'closed', 'goodbye']);
  });
});

describe("the caller's signal", () => {
  it.each<[string, (signal: AbortSignal) => unknown, (argument: any) => AbortSignal]>([
    ['an argument', (signal) => signal, (signal) => signal],
    ['{ signal }', (signal) => ({ signal }), ({ signal }) => signal],
    ['{ abortSignal }', (abortSignal) => ({ abortSignal }), ({ abortSignal }) => abortSignal],
  ])('as %s does not reach the work, which only a shutdown cancels', async (_, wrap, unwrap) => {
    const app = await protect('promise', [Background({ drainTimeout: 0 }), Retry({ backoff: 0 })]);
    app.dependency.does(fails(), hangs);
    const caller = new AbortController();
    await app.client.run(wrap(caller.signal));
    caller.abort();
    await advance(10);
    const aborted = () => app.attempts.map(({ argument }) => unwrap(argument).aborted);
    expect(aborted()).toEqual([false, false]);

    void app.module.close();
    await advance(10);
    expect(aborted()).toEqual([true, true]);
  });

  it.each(['before', 'after'])('still limits the work if it times out, %s the start', async (when) => {
    const app = await protect('promise', [Background({ drainTimeout: 0 })]);
    app.dependency.does(hangs);
    const [caller, reason] = [new AbortController(), new DOMException('Too slow', 'TimeoutError')];
    if (when === 'before') caller.abort(reason);
    await app.call(caller.signal);
    caller.abort(reason);
    expect(app.attempts[0].argument.reason).toBe(reason);
  });

  it.each([
    ['aborts after a timeout', hangs, true],
    ['does not abort after a success', succeeds(), false],
  ])('has a replacement that %s, and keeps no listener', async (_, behaviour, aborted) => {
    const app = await protect('promise', [Background(), Timeout(100)]);
    app.dependency.does(behaviour);
    const { signal } = new AbortController();
    await app.call(signal);
    await advance(100);
    expect(app.attempts[0].argument.aborted).toBe(aborted);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });

  it('stays in an instance of a class, with a warning', async () => {
    const app = await protect('promise', [Background()]);
    const job = new (class Job {
      signal = new AbortController().signal;
    })();
    await app.repeat(2, succeeds(), job);
    expect(app.attempts[0]!.argument).toBe(job);
    expect(app.logs.texts('warn')).toEqual([expect.stringMatching(/Client\.run.*signal/)]);
  });
});
