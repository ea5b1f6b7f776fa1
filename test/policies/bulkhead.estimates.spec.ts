import { beforeEach, describe, expect, it, jest } from '@jest/globals';
import { BulkheadQueue } from '../../lib/policies/bulkhead/bulkhead-queue.js';
import { CallDuration } from '../../lib/policies/bulkhead/call-duration.js';
import { HIGH, LOW, NORMAL, Reserves } from '../../lib/policies/bulkhead/priority.js';
import '../support/app.js';
import { useFakeTime } from '../support/time.js';

beforeEach(() => {
  useFakeTime();
  jest.advanceTimersByTime(5000);
});

function durationOf(answers: number[], cutShort: number[] = []) {
  const duration = new CallDuration();
  answers.forEach((ms) => duration.record(ms, false));
  cutShort.forEach((ms) => duration.record(ms, true));
  return duration;
}

describe('the range of call durations', () => {
  it.each([
    ['is unknown after four calls', [100, 100, 100, 100], [], [0, 0]],
    ['is narrow after five equal calls', [100, 100, 100, 100, 100], [], [100, 110]],
    ['is wider if the calls differ', [100, 200, 150, 150, 150], [], [140, 205]],
    ['ignores a call that was cut short early', [100, 100, 100, 100, 100], [1], [100, 110]],
    ['ignores a call that was cut short at the mean', [100, 100, 100, 100], [100], [0, 0]],
    ['rises with a call that was cut short late', [100, 100, 100, 100], [200], [104, 196]],
  ])('%s', (_, answers, cutShort, range) => {
    const { shortMs, longMs } = durationOf(answers, cutShort);
    expect([shortMs, longMs].map(Math.round)).toEqual(range);
  });
});

describe('a waiting call that may run out of time', () => {
  it.each([
    ['keeps its turn if the newest call has less than twice its time', 359, undefined],
    ['gives way if the newest call has twice its time', 360, 'deadline'],
  ])('%s', (_, newestMs, refusedFor) => {
    const duration = durationOf([100, 200, 150, 150, 150]);
    const calls = [180, newestMs].map((ms) => ({ dueAt: performance.now() + ms, duration, refusedFor: undefined }));
    const queue = new BulkheadQueue();
    calls.forEach((call) => queue.join(call, NORMAL, 2));
    expect(queue.next()!.value).toBe(calls[refusedFor ? 1 : 0]);
    expect(calls[0].refusedFor).toBe(refusedFor);
  });
});

describe('the reserve for high priority', () => {
  function afterRefusals(count: number, limit = 10) {
    const reserves = new Reserves();
    for (let refusals = 0; refusals < count; refusals++) {
      reserves.note(HIGH, true, limit, 0);
      reserves.note(HIGH, false, limit, 0);
    }
    return reserves;
  }

  function admitLow(reserves: Reserves, { calls = 1, free = 0 }) {
    for (let call = 0; call < calls; call++) reserves.note(LOW, true, 10, free);
    return reserves.above(NORMAL, 10);
  }

  it('keeps its last slot for 1,000 calls of other priorities', () => {
    const reserves = afterRefusals(1);
    expect([admitLow(reserves, { calls: 1000 }), admitLow(reserves, { calls: 1 })]).toEqual([1, 0]);
  });

  it('gives a slot back for each 400 other calls', () => {
    const reserves = afterRefusals(4);
    expect([0, 400, 400].map((calls) => admitLow(reserves, { calls }))).toEqual([4, 3, 2]);
  });

  it('does not grow to the whole limit, even if the limit rises later', () => {
    expect(afterRefusals(10, 3).above(NORMAL, 100)).toBe(2);
  });

  it('leaves one slot to others when the limit falls', () => {
    expect(afterRefusals(5).above(NORMAL, 2)).toBe(1);
  });

  it('gives back the slots that were free for 10 s', () => {
    const reserves = afterRefusals(5);
    const slotsAfter = (ms: number, free: number) => {
      jest.advanceTimersByTime(ms);
      return admitLow(reserves, { free });
    };
    expect([slotsAfter(10_000, 4), slotsAfter(1, 2), slotsAfter(9998, 4), slotsAfter(1, 4)]).toEqual([5, 5, 5, 3]);
  });
});
