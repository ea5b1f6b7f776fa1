import { describe, expect, it, jest } from '@jest/globals';
import { Hedge } from 'nestjs-breakwater';
import { Call } from '../../lib/call/call.js';
import { Failure } from '../../lib/call/failure.js';
import type { Sink } from '../../lib/call/interceptor.js';
import { RecentLatency } from '../../lib/call/time/fair-chance.js';
import { HedgeState } from '../../lib/policies/hedge/hedge-state.js';
import { HedgeInterceptor } from '../../lib/policies/hedge/hedge.interceptor.js';
import type { HedgeSettings } from '../../lib/policies/hedge/hedge.options.js';
import { hangs, succeeds } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';

it('tells the attempt that lost why it was aborted', async () => {
  const app = await protect('promise', [Hedge({ after: 100 })]);
  await app.callThat(hangs, succeeds());
  await advance(100);
  const { name, message } = app.attempts[0].signal.reason;
  expect([name, message]).toEqual(['AbortError', 'Another attempt answered first']);
});

it('starts no hedge when a signal among the arguments has aborted', async () => {
  const app = await protect('promise', [Hedge({ after: 100 })]);
  const controller = new AbortController();
  await app.call({ signal: controller.signal });
  controller.abort();
  await advance(100);
  expect(app.attempts).toHaveLength(1);
});

it('keeps the process alive for a hedge that is not yet due', async () => {
  const app = await protect('promise', [Hedge({ after: 100 })]);
  const setTimer = jest.spyOn(globalThis, 'setTimeout');
  await app.call();
  const timers = setTimer.mock.results.map(({ value }) => value as NodeJS.Timeout);
  setTimer.mockRestore();
  expect(timers.map((timer) => timer.hasRef())).toEqual([true]);
});

class TestCall extends Call {
  readonly item = jest.fn();
  readonly complete = jest.fn();
  readonly fail = jest.fn();

  get streams() {
    return true;
  }
}

type Step = (attempt: Call, sink: Sink) => void;
const begins: Step = (attempt) => void attempt.beginAttempt();
const asksStore: Step = (attempt) => void (attempt.awaitsStore = true);

/** The interceptor alone. Each step stands for what the chain below does with one attempt, as under a shared rate limit. */
function hedging(steps: Step[], after: HedgeSettings['after'] = 100) {
  useFakeTime();
  const attempts: Call[] = [];
  const publish = jest.fn<(event: any) => void>();
  const site = { name: 'search', method: 'Search.find', events: { listeners: { next: publish } } };
  const settings = { after, attempts: 2, budget: undefined };
  const interceptor = new HedgeInterceptor(site as never, settings, new HedgeState('search', undefined), {
    run(attempt, sink) {
      sink.below = { pull() {}, cancel: (reason) => sink.fail(reason) };
      steps[attempts.push(attempt) - 1](attempt, sink);
    },
  });
  const call = new TestCall({ chain: interceptor, callerSignal: () => undefined } as never, undefined, []);
  const skips = () => publish.mock.calls.flatMap(([event]) => event.reason ?? []);
  return { call, attempts, publish, skips, latency: interceptor.latency! };
}

describe('an attempt that asks the store of a shared rate limit', () => {
  it.each([
    ['a hedge that is refused', false, 'refusal', ['rate-limit']],
    ['a hedge that is cancelled', false, 'ignored', []],
    ['a hedge that is refused after it began', true, 'refusal', []],
  ] as const)('reports a skip only if the store refused it: %s', async (_, hasBegun, outcome, expected) => {
    const { call, attempts, skips } = hedging([begins, asksStore]);
    call.start();
    await advance(100);
    if (hasBegun) attempts[1].beginAttempt();
    attempts[1].fail(new Failure(outcome, new Error('no')));
    expect(skips()).toEqual(expected);
  });

  it.each([
    ['the first attempt', 0, 110],
    ['a hedge', 1, 150],
  ])("stops the call's clock only if it is the first: %s", async (_, index, callMs) => {
    const { call, attempts } = hedging([begins, begins]);
    call.measure();
    call.start();
    await advance(100);
    const attempt = attempts[index];
    const before = attempt.timing!.attemptMs(performance.now());
    const leaveQueue = attempt.enterQueue();
    await advance(40);
    leaveQueue();
    leaveQueue();
    await advance(10);
    const now = performance.now();
    expect([attempt.timing!.attemptMs(now) - before, call.timing!.attemptMs(now)]).toEqual([10, callMs]);
  });

  it('can wait in a call that has no clock', async () => {
    const { call, attempts } = hedging([begins, asksStore]);
    call.start();
    await advance(100);
    attempts[1].enterQueue()();
    attempts[1].beginAttempt();
    attempts[1].complete('hedge');
    expect(call.complete.mock.calls).toEqual([['hedge']]);
  });
});

describe('the attempts of a call', () => {
  it('do not overlap if the call forbids it, as an HTTP POST does', async () => {
    const { call, attempts } = hedging([begins, begins]);
    Object.defineProperty(call, 'mayOverlap', { value: false });
    call.start();
    await advance(100);
    expect(attempts).toHaveLength(1);
  });

  it("are judged by the dependency's recent latency", () => {
    const { call, attempts } = hedging([begins]);
    const recent = (call.measure().recent = new RecentLatency());
    call.start();
    expect(attempts[0].timing!.recent).toBe(recent);
  });

  it('count once each, also if one begins again', async () => {
    const { call, attempts } = hedging([begins, begins]);
    call.start();
    await advance(100);
    attempts[1].beginAttempt();
    expect([call.attempts, call.hedges]).toEqual([2, 1]);
  });

  it("tell the caller's abort from a timeout of the method", () => {
    const error = new Error('stop');
    const aborted = hedging([begins]);
    aborted.call.start();
    aborted.call.abort(error);
    expect(aborted.attempts[0].cancellation?.error).toBe(error);

    const timedOut = hedging([begins]);
    timedOut.call.start();
    timedOut.call.below!.cancel(new Failure('failure', error));
    expect([timedOut.attempts[0].cancellation, timedOut.call.fail.mock.calls.length]).toEqual([undefined, 1]);
  });

  it('give no item to a caller that left when the hedge won', async () => {
    const { call, attempts, publish } = hedging([begins, begins]);
    call.start();
    await advance(100);
    publish.mockImplementation(() => call.abort(new Error('left')));
    attempts[1].item('late');
    expect([call.item.mock.calls.length, call.fail.mock.calls.length]).toEqual([0, 1]);
  });

  it('free the response of a failed first attempt when the caller leaves', async () => {
    const { call, attempts } = hedging([begins, begins]);
    const failure = new Failure('failure', new Error('down'));
    const discard = jest.spyOn(failure, 'discard');
    call.start();
    await advance(100);
    attempts[0].fail(failure);
    expect(discard).not.toHaveBeenCalled();
    call.abort(new Error('left'));
    expect(discard).toHaveBeenCalledTimes(1);
  });
});

describe('the percentile', () => {
  it('learns from the first attempt, and not from the hedge that won', async () => {
    const { call, attempts, latency } = hedging([begins, begins], 'p95');
    latency.ms = 100;
    const record = jest.spyOn(latency, 'record');
    call.start();
    await advance(110);
    attempts[1].complete('hedge');
    expect(record.mock.calls).toEqual([[110, { answered: false }]]);
  });

  it('learns nothing from an attempt that was refused before it began', () => {
    const { call, latency } = hedging([(_, sink) => sink.fail(new Failure('refusal', new Error('no')))], 'p95');
    const record = jest.spyOn(latency, 'record');
    call.start();
    expect([record.mock.calls.length, call.fail.mock.calls.length]).toEqual([0, 1]);
  });
});
