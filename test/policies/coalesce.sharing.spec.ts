import { beforeEach, describe, expect, it, jest } from '@jest/globals';
import { Coalesce, Timeout } from 'nestjs-breakwater';
import { Failure } from '../../lib/call/failure.js';
import { CoalesceState } from '../../lib/policies/coalesce/coalesce-state.js';
import { CoalesceInterceptor } from '../../lib/policies/coalesce/coalesce.interceptor.js';
import { coalescePolicy } from '../../lib/policies/coalesce/coalesce.policy.js';
import { SharedCall } from '../../lib/policies/coalesce/shared-call.js';
import { prometheus } from '../metrics/exporters.js';
import { protect } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';
import { Bottom, siteWith, Top } from './coalesce-custom-fallback.links.js';

const key = () => 'key';

describe('a call', () => {
  it('does not start if it was aborted while its key was made', async () => {
    const controller = new AbortController();
    const app = await protect('promise', [Coalesce({ key: () => (controller.abort('gone'), 'key') })]);
    expect((await app.call(undefined, controller.signal)).error).toBe('gone');
    expect(app.attempts).toHaveLength(0);
  });

  it('runs alone with its own signal if that is already aborted', async () => {
    const app = await protect('promise', [Coalesce({ key })]);
    const options = { signal: AbortSignal.abort() };
    await app.call();
    await app.call(options);
    expect(app.attempts[1].argument).toBe(options);
  });

  it.each([
    ['joins an execution that hung for less than two timeouts', 99, 1],
    ['starts anew after an execution has hung for two timeouts', 100, 2],
  ])('%s', async (_, joinAt, executions) => {
    const app = await protect('promise', [Timeout({ total: 100 }), Coalesce({ key })]);
    for (const ms of [1000, 50, joinAt - 50, 60, 45]) {
      await advance(ms);
      await app.call();
    }
    expect(app.attempts).toHaveLength(executions);
  });
});

describe('telemetry', () => {
  it('counts skips for maxKeys from zero, so that the first one shows as a rise', async () => {
    const { module, scrape } = prometheus();
    await protect('promise', [Coalesce({ key })], {}, { imports: [module()] });
    expect((await scrape()).value('coalesce_skips_total', { reason: 'max-keys' })).toBe(0);
  });

  it('gives a span the reason for a skip', () => {
    const event = { type: 'coalesce-skipped', name: 'client', method: 'Client.run', reason: 'signal' };
    expect(coalescePolicy.spanEvents!['coalesce-skipped'](event)).toEqual({ reason: 'signal' });
  });
});

describe('a shared execution', () => {
  beforeEach(useFakeTime);

  const timeout = new Failure('ignored', 'too late');

  function share() {
    const settings = { key, maxKeys: 10, maxReplay: 10_000 };
    const state = new CoalesceState('Client.run', settings);
    const bottom = new Bottom();
    const interceptor = new CoalesceInterceptor(siteWith(), settings, state, { detach: (work) => work() }, bottom);
    const join = (top = new Top()) => (interceptor.run(top, top), top);
    return { state, bottom, join };
  }

  it('ends each caller once, whatever the caller does later', () => {
    const { state, bottom, join } = share();
    const top = join();
    bottom.sink.complete('done');
    top.below!.pull();
    top.below!.cancel(timeout);
    expect([top.endings, state.callers]).toEqual([[{ value: 'done' }], 0]);
  });

  it('is not cancelled by a reader that leaves at the last item after the end', () => {
    const { bottom, join } = share();
    const top = join();
    [1, 2].forEach((item) => bottom.sink.item(item));
    bottom.sink.complete(undefined);
    top.onItem = () => top.below!.cancel(timeout);
    top.below!.pull();
    expect([top.items, top.endings]).toEqual([[1, 2], [timeout]]);
    expect(bottom.cancel).toHaveBeenCalledTimes(0);
  });

  it('asks for one item at a time, and only when a reader wants it', () => {
    const { bottom, join } = share();
    const readers = [join(), join()];
    bottom.sink.item(1);
    expect(bottom.pull).toHaveBeenCalledTimes(0);
    readers.forEach((top) => top.below!.pull());
    expect(bottom.pull).toHaveBeenCalledTimes(1);
    bottom.sink.complete(undefined);
  });

  it('replays 10,000 items, and fails a reader that is further behind', () => {
    const { bottom, join } = share();
    const slow = join();
    for (let item = 0; item < 10_000; item++) bottom.sink.item(item);
    const late = new Top();
    late.onItem = () => late.below!.pull();
    expect(join(late).items).toHaveLength(10_000);
    bottom.sink.item('10,000 ahead');
    expect(slow.endings).toEqual([]);
    bottom.sink.item('10,001 ahead');
    expect(slow.endings).toMatchObject([
      { error: { message: 'A shared stream ran 10000 items ahead of this reader' } },
    ]);
    bottom.sink.complete(undefined);
  });

  it('takes no more than 100,000 callers', () => {
    const onClosed = jest.fn();
    const shared = new SharedCall(new Top(), 0, onClosed);
    const update = () => {};
    for (let callers = 1; callers < 100_000; callers++) shared.join({ update });
    expect(onClosed).toHaveBeenCalledTimes(0);
    shared.join({ update });
    expect(onClosed).toHaveBeenCalledTimes(1);
  });

  it('gives a value to a caller that wants one, though it began before the return kind was known', () => {
    const { bottom, join } = share();
    join(new Top({ streams: true, wantsValue: true }));
    const top = join(new Top({ streams: false }));
    expect(bottom.call.wantsValue).toBe(true);
    bottom.sink.item('answer');
    bottom.sink.complete(undefined);
    expect([top.items, top.endings]).toEqual([[], [{ value: 'answer' }]]);
  });

  it.each([true, false])('passes on its attempts, and whether a request in it gave up (%s)', (gaveUp) => {
    const { bottom, join } = share();
    const parent = new Top();
    const top = join(new Top({ parent }));
    Object.assign(bottom.call, { attempts: 2, nestedRequestGaveUp: gaveUp });
    bottom.sink.fail(timeout);
    expect([top.attempts, parent.nestedRequestGaveUp]).toEqual([2, gaveUp]);
  });

  it("is cancelled by its last caller's abort, and is withdrawn with that caller", () => {
    const { bottom, join } = share();
    const top = join(new Top({ withdrawn: true }));
    expect([bottom.call.left, bottom.call.withdrawn]).toEqual([false, false]);
    top.abort('gone');
    expect([bottom.call.cancellation?.error, bottom.call.withdrawn]).toEqual(['gone', true]);
  });

  it("is stopped by its last caller's timeout, which is no cancellation", () => {
    const { bottom, join } = share();
    join().below!.cancel(timeout);
    expect(bottom.cancel.mock.calls).toEqual([[timeout]]);
    expect(bottom.call.cancellation).toBeUndefined();
  });

  it("does not charge its time in a queue to the dependency of a caller's parent", async () => {
    const { bottom, join } = share();
    const parent = new Top();
    const timing = parent.measure();
    parent.beginAttempt();
    join(new Top({ parent }));
    const chargedAfter = async (ms: number) => (await advance(ms), timing.attemptMs(performance.now()));

    const [leaveOne, leaveOther] = [bottom.call.enterQueue(), bottom.call.enterQueue()];
    leaveOne();
    leaveOne();
    expect(await chargedAfter(100)).toBe(0);
    leaveOther();
    expect(await chargedAfter(20)).toBe(20);
    bottom.sink.complete(undefined);
    expect(await chargedAfter(5)).toBe(25);
  });

  it('shows the newest maxKeys in the snapshot', () => {
    const { state } = share();
    state.configure({ key, maxKeys: 3, maxReplay: 0 });
    expect(state.snapshot()).toEqual({ name: 'Client.run', activeKeys: 0, maxKeys: 3, callers: 0 });
  });
});

it('tells the outbox and sagas that a call may get the result of another', () => {
  expect(coalescePolicy.traits!({ key, maxKeys: 1, maxReplay: 0 })).toEqual({ shares: true });
});
