import { afterEach, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { Retry } from 'nestjs-breakwater';
import { BurstLimit } from '../../lib/call/time/burst-limit.js';
import { Deadline, Deadlines } from '../../lib/call/time/deadlines.js';
import { LogThrottle } from '../../lib/call/time/log-throttle.js';
import { afterPendingIo } from '../../lib/call/time/pending-io.js';
import { SlidingCounter } from '../../lib/call/time/sliding-counter.js';
import { TimeoutTimer, Timer } from '../../lib/call/time/timer.js';
import { within } from '../../lib/call/time/within.js';
import { never } from '../pipeline/services.js';
import { fails } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';

const tick = (ms: number) => jest.advanceTimersByTime(ms);

function deadlineIn(list: Deadlines, expire = () => {}, now?: number) {
  const deadline = new Deadline({ expire });
  list.add(deadline, now);
  return deadline;
}

describe('the process', () => {
  let spy: jest.Spied<typeof setTimeout>;
  const watchTimers = () => void (spy = jest.spyOn(globalThis, 'setTimeout'));
  /** For each timer that was set, whether it keeps the process alive. */
  const keptAlive = () => spy.mock.results.map(({ value }) => (value as NodeJS.Timeout).hasRef());
  afterEach(() => spy.mockRestore());

  it('stays alive for a backoff', async () => {
    const app = await protect('promise', [Retry({ backoff: 100 })]);
    watchTimers();
    await app.callThat(fails());
    expect(keptAlive()).toEqual([true]);
  });

  describe('on its own timers', () => {
    beforeEach(() => {
      useFakeTime();
      watchTimers();
    });

    it('stays alive for a wait on a store', () => {
      void within(100, never);
      expect(keptAlive()).toEqual([true]);
    });

    it('does not stay alive to report what a burst left out', () => {
      const limit = new BurstLimit(0, () => {});
      limit.allows();
      limit.allows();
      expect(keptAlive()).toEqual([false]);
    });

    it('stays alive to the end of a very long timer, once it is told to', () => {
      const timer = new Timer(2 ** 31 + 100, () => {}, { keepAlive: false });
      expect(keptAlive()).toEqual([false]);
      timer.keepAlive();
      tick(2 ** 31);
      expect(keptAlive()).toEqual([true, true]);
    });

    it('stays alive only while a deadline is pending, and all deadlines share one timer', () => {
      const list = new Deadlines(100);
      const [first, second] = [deadlineIn(list), deadlineIn(list)];
      first.clear();
      expect(keptAlive()).toEqual([true]);
      second.clear();
      expect(keptAlive()).toEqual([false]);
      tick(10);
      deadlineIn(list);
      expect(keptAlive()).toEqual([true]);
    });
  });
});

describe('on fake time', () => {
  beforeEach(useFakeTime);

  describe('a list of deadlines', () => {
    function start() {
      const list = new Deadlines(100);
      const expired: string[] = [];
      const add = (name: string, now?: number) =>
        deadlineIn(list, () => void expired.push(`${name} at ${performance.now()}`), now);
      return { add, expired };
    }

    it('expires each on time, even if they were added out of order', () => {
      const { add, expired } = start();
      tick(50);
      add('late', 50);
      add('early', 10);
      add('middle', 30);
      expect(jest.getTimerCount()).toBe(1);
      tick(200);
      expect(expired).toEqual(['early at 110', 'middle at 130', 'late at 150']);
    });

    it('expires the others when one in the middle is cleared', () => {
      const { add, expired } = start();
      const deadlines = ['a', 'b', 'c', 'd'].map((name) => add(name));
      deadlines[1]!.clear();
      deadlines[2]!.clear();
      add('e');
      tick(100);
      expect(expired).toEqual(['a at 100', 'd at 100', 'e at 100']);
    });

    it('still expires after a test has swapped the clock', () => {
      const { add, expired } = start();
      add('before').clear();
      jest.useRealTimers();
      useFakeTime();
      tick(20);
      add('after');
      tick(100);
      expect(expired).toEqual(['after at 120']);
    });

    it('lets waiting answers be read first when a stall has delayed its timer', () => {
      const { add, expired } = start();
      const [answered] = [add('answered'), add('silent')];
      jest.spyOn(performance, 'now').mockReturnValue(130);
      tick(100);
      answered.clear();
      tick(31);
      expect(expired).toEqual(['silent at 130']);
    });
  });

  describe('a time limit whose timer is late', () => {
    it.each([
      [0, 1],
      [1, 1],
      [2, 0],
      [19, 0],
    ])('by %i ms expires %i times at once, and at the latest after one turn of the event loop', (lateMs, atOnce) => {
      const expire = jest.fn();
      afterPendingIo(performance.now() - lateMs, expire);
      expect(expire).toHaveBeenCalledTimes(atOnce);
      tick(0);
      expect(expire).toHaveBeenCalledTimes(1);
    });

    it.each([
      [20, 20],
      [35, 35],
      [5000, 50],
    ])('by %i ms gives pending answers %i ms more', (lateMs, graceMs) => {
      const expire = jest.fn();
      afterPendingIo(performance.now() - lateMs, expire);
      tick(graceMs - 1);
      expect(expire).not.toHaveBeenCalled();
      tick(2);
      expect(expire).toHaveBeenCalledTimes(1);
    });

    it.each([
      [true, 0],
      [false, 1],
    ])('with an answer in that time: %s, expires %i times', (answered, times) => {
      const expire = jest.fn();
      const timer = new TimeoutTimer(100, expire, { keepAlive: true });
      jest.spyOn(performance, 'now').mockReturnValue(130);
      tick(100);
      if (answered) timer.cancel();
      tick(100);
      expect(expire).toHaveBeenCalledTimes(times);
    });
  });

  describe('a wait on a store', () => {
    it('leaves no timer behind when the store answers', async () => {
      expect(await within(100, () => 'answer')).toBe('answer');
      expect(jest.getTimerCount()).toBe(0);
    });

    it('fails at its limit, and says how long it was', async () => {
      const error = within(100, never).catch(String);
      await advance(100);
      expect(await error).toBe('TooSlowError: No answer within 100 ms');
    });
  });

  describe('a burst of reports', () => {
    function start() {
      const leftOut: number[] = [];
      const limit = new BurstLimit(2, (count) => leftOut.push(count));
      return { limit, leftOut, report: (count: number) => Array.from({ length: count }, () => limit.allows()) };
    }

    it('is cut at the limit, and the rest is counted ten seconds after its first report', () => {
      const { report, leftOut } = start();
      expect(report(1)).toEqual([true]);
      tick(4000);
      expect(report(4)).toEqual([true, false, false, false]);
      tick(5999);
      expect(leftOut).toEqual([]);
      tick(1);
      expect(leftOut).toEqual([3]);
      expect(report(3)).toEqual([true, true, false]);
      tick(10_000);
      expect(leftOut).toEqual([3, 1]);
    });

    it('is counted once at shutdown, and leaves no timer', () => {
      const { limit, report, leftOut } = start();
      report(4);
      limit.flush();
      limit.flush();
      expect([leftOut, jest.getTimerCount()]).toEqual([[2], 0]);
    });
  });

  it('a recurring problem is logged again after exactly ten seconds', () => {
    const throttle = new LogThrottle();
    const allowedAfter = (ms: number) => (tick(ms), throttle.allows());
    expect([0, 9999, 1, 1].map(allowedAfter)).toEqual([true, false, true, false]);
  });
});

describe('a sliding counter', () => {
  it('forgets each event when its duration has passed', () => {
    const counter = new SlidingCounter(1000);
    for (const at of [0, 5, 500]) counter.add(at);
    expect([999, 1000, 1499, 1500].map((at) => counter.count(at))).toEqual([3, 1, 1, 0]);
  });

  it('forgets what it counted before a test set the clock back', () => {
    const counter = new SlidingCounter(1000);
    counter.add(50_000);
    counter.add(0);
    expect(counter.count(0)).toBe(1);
  });
});

describe('a growing backoff', () => {
  it('may have a max that equals its initial wait', async () => {
    const app = await protect('promise', [Retry({ attempts: 3, backoff: { initial: 50, max: 50, jitter: 'none' } })]);
    await app.callThat(fails());
    await advance(100);
    expect(app.dependency.gaps).toEqual([50, 50]);
  });

  it('stays at 0 if it starts at 0, even when its growth overflows', async () => {
    const backoff = { initial: 0, factor: 1e200, jitter: 'none' } as const;
    const app = await protect('promise', [Retry({ attempts: 4, backoff })]);
    await app.callThat(fails());
    expect(app.eventsOf('retry').map(({ delayMs }) => delayMs)).toEqual([0, 0, 0]);
  });
});
