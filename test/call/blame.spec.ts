// The table "Who is blamed" of docs/timeout.md, at the edges of each row.
import { beforeEach, describe, expect, it, jest } from '@jest/globals';
import { Timeout } from 'nestjs-breakwater';
import { CallTiming } from '../../lib/call/time/call-timing.js';
import { ClientDeadline } from '../../lib/call/time/client-deadline.js';
import { hadFairChance, RecentLatency, timeLimitOf } from '../../lib/call/time/fair-chance.js';
import { protect } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';

const tick = (ms: number) => jest.advanceTimersByTime(ms);
const now = () => performance.now();
const OWN = { allowedMs: 1000, inherited: false };
const CALLERS = { allowedMs: 1000, inherited: true };

describe('a timeout of 1,000 ms', () => {
  beforeEach(() => {
    useFakeTime();
    tick(60_000);
  });

  describe('with recent answers', () => {
    it.each([
      ['at 90% of its own limit', true, OWN, 900, 2000, 2000],
      ['just below 90% of its own limit', false, OWN, 899, 2000, 2000],
      ["at a caller's limit that equals the mean", false, CALLERS, 1000, 1000, 2000],
      ["at a caller's limit above the mean", true, CALLERS, 1000, 999, 2000],
      ['at 1.25 times the slowest answer', false, OWN, 750, 100, 600],
      ['above 1.25 times the slowest answer', true, OWN, 751, 100, 600],
      ['at half of the limit', false, OWN, 500, 300, 300],
      ['above half of the limit', true, OWN, 501, 300, 300],
      ['at 4 times the mean', false, OWN, 200, 50, 60],
      ['above 4 times the mean', true, OWN, 201, 50, 60],
      ['at twice the slowest answer', false, OWN, 200, 10, 100],
      ['above twice the slowest answer', true, OWN, 201, 10, 100],
      ['at 10 ms', false, OWN, 10, 1, 1],
      ['above 10 ms', true, OWN, 11, 1, 1],
    ])('%s is counted: %s', (_, counted, limit, ranMs, mean, peak) => {
      const recent = Object.assign(new RecentLatency(), { mean, peak, answeredAt: now() });
      expect(hadFairChance({ ranMs, mayHaveQueued: true }, limit, recent)).toBe(counted);
    });

    it.each([
      [9999, false],
      [10_000, true],
    ])("that is a caller's, %i ms after a slower answer, is counted: %s", (ms, counted) => {
      const recent = new RecentLatency();
      recent.record(2000, now());
      tick(ms);
      expect(hadFairChance({ ranMs: 1000, mayHaveQueued: false }, CALLERS, recent)).toBe(counted);
    });

    it('is compared with a mean that follows slowly, and a peak that rises at once and falls slowly', () => {
      const recent = new RecentLatency();
      recent.record(200, now());
      recent.record(1000, now());
      expect([recent.mean, recent.peak]).toEqual([300, 1000]);
      recent.record(60, now());
      expect([recent.mean, recent.peak]).toEqual([270, 998]);
    });
  });

  describe('after a timeout that counted', () => {
    const timeOut = (recent: RecentLatency, ranMs: number) =>
      hadFairChance({ ranMs, mayHaveQueued: true }, OWN, recent);

    it.each([
      [10, 0, true],
      [9, 0, false],
      [10, 9999, true],
      [10, 10_000, false],
    ])('with an attempt of %i ms, %i ms later, is counted: %s', (ranMs, laterMs, counted) => {
      const recent = new RecentLatency();
      timeOut(recent, 1000);
      tick(laterMs);
      expect(timeOut(recent, ranMs)).toBe(counted);
    });

    it.each([
      [999, false],
      [1000, true],
    ])('with a short attempt, %i ms after the last answer, is counted: %s', (ms, counted) => {
      const recent = new RecentLatency();
      recent.record(300, now());
      tick(ms);
      timeOut(recent, 1000);
      expect(timeOut(recent, 50)).toBe(counted);
    });

    it('is not counted for a short attempt if an answer has come since', () => {
      const recent = new RecentLatency();
      timeOut(recent, 1000);
      recent.record(300, now());
      tick(2000);
      expect(timeOut(recent, 50)).toBe(false);
    });

    describe('with a short attempt of a nested call', () => {
      function nestedIn(outer: CallTiming | undefined, deadline = now() + 50) {
        const timing = new CallTiming(now());
        timing.nestIn(outer, deadline);
        return timing;
      }
      function queued(timing = new CallTiming(now())) {
        timing.pause();
        timing.resume();
        return timing;
      }

      it.each<[string, boolean, () => CallTiming]>([
        ['its caller did other work', false, () => nestedIn(new CallTiming(now()))],
        ['its caller is an incoming request', false, () => nestedIn(undefined)],
        ['its caller waited in a queue', true, () => nestedIn(queued())],
        ['it waited in a queue itself', true, () => queued(nestedIn(undefined))],
        ['we cannot see its caller', true, () => new CallTiming(now())],
        ['it is a hedge, and its caller did other work', false, () => new CallTiming(now(), nestedIn(undefined))],
        ['it is a hedge of a call that waited', true, () => new CallTiming(now(), queued(nestedIn(undefined)))],
      ])('if %s, is counted: %s', (_, counted, timingOf) => {
        const timing = timingOf();
        timing.recent = new RecentLatency();
        timeOut(timing.recent, 1000);
        timing.beginAttempt(now());
        tick(50);
        expect(timing.blames(CALLERS)).toBe(counted);
      });
    });
  });
});

describe('the reason of an abort', () => {
  it.each([
    ['our timeout', {}, { allowedMs: 100, inherited: true }],
    ['a reader timeout', { phase: 'reader' }, undefined],
    ["a client's deadline", { setBy: 'client' }, undefined],
    ['an error of ours without a limit', { timeoutMs: undefined }, undefined],
  ])("that is %s gives the caller's limit %j", async (_, fields, limit) => {
    const app = await protect('promise', [Timeout(100)]);
    const caller = await app.call();
    await advance(100);
    expect(timeLimitOf(Object.assign(caller.error as object, fields), 30)).toEqual(limit);
  });

  it("gives no limit if it is another library's error with a timeoutMs", () => {
    expect(timeLimitOf(Object.assign(new Error('no'), { timeoutMs: 100 }), 30)).toBeUndefined();
  });
});

describe("the dependency's time", () => {
  let timing: CallTiming;
  beforeEach(() => {
    useFakeTime();
    timing = new CallTiming(now());
  });

  it('starts only when the call has left every queue', () => {
    timing.pause();
    timing.pause();
    timing.beginAttempt(now());
    tick(100);
    timing.resume();
    tick(100);
    expect(timing.attemptMs(now())).toBe(0);
    timing.resume();
    tick(30);
    expect(timing.attemptMs(now())).toBe(30);
  });

  it.each([
    [false, true],
    [true, false],
  ])("with a stream that has begun: %s, is blamed for a caller's timeout: %s", (begun, blamed) => {
    if (begun) timing.blameless = true;
    timing.beginAttempt(now());
    tick(1000);
    expect(timing.blames(CALLERS)).toBe(blamed);
  });

  it('does not run in a backoff, even after a wait in a queue', () => {
    timing.beginAttempt(now());
    tick(30);
    timing.endAttempt(false);
    timing.pause();
    timing.resume();
    tick(100);
    expect([timing.attemptMs(now()), timing.totalMs(now())]).toEqual([0, 30]);
  });

  it.each([
    [40, 60],
    [500, 0],
  ])('of 100 ms, less %i ms that were ours, is %i ms', (ours, left) => {
    timing.beginAttempt(now());
    tick(100);
    timing.discount(ours);
    expect(timing.attemptMs(now())).toBe(left);
  });
});

describe("the deadline of an incoming request's client", () => {
  beforeEach(useFakeTime);

  it.each([
    [94, true, false],
    [95, true, true],
    [200, false, false],
  ])('of 100 ms, after %i ms and while it applies: %s, is spent: %s', (ms, applies, spent) => {
    const deadline = new ClientDeadline(100, () => applies);
    tick(ms);
    expect(deadline.isSpent).toBe(spent);
  });

  it('is spent early only if work was given up because of it', () => {
    const deadline = new ClientDeadline(100, () => true);
    const spentAfterGivingUp = (at: number) => (deadline.onGivenUp(at), deadline.isSpent);
    expect([50, 100, 50].map(spentAfterGivingUp)).toEqual([false, true, true]);
  });

  it('excuses the timeouts of the calls at every depth below it, once it is spent', () => {
    const [outer, inner] = [new CallTiming(0), new CallTiming(0)];
    outer.nestIn(undefined, 2000, new ClientDeadline(2000, () => true));
    inner.nestIn(outer, 2000);
    const blamed = () => [outer, inner].map((timing) => timing.blames(OWN));
    for (const timing of [outer, inner]) timing.beginAttempt(0);
    tick(1000);
    expect(blamed()).toEqual([true, true]);
    tick(1000);
    expect(blamed()).toEqual([false, false]);
  });
});
