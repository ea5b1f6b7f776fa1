import { jest } from '@jest/globals';
import { Driver, limitedTo23, limitedTo77, steady, type Traffic } from './bulkhead-adaptive.driver.js';

const full = (times: number): Traffic => ({ times, full: true });
const OVERLOAD = { times: 4, load: 90 };
/** A multiple of every period in these tests. */
const TURN = 4000 * 2 ** 10;

// The tolerated latency is 1.365 times the baseline at a limit of 100, 1.434 times at 23.4, and 1.625 times at 4.
// A correction multiplies the limit by (tolerated / measured) ** 0.7.
describe('the adaptive limit after a round', () => {
  it.each([
    [100, 1.36, 100],
    [100, 1.5, 94],
    [100, 2, 77],
    [4, 1.6, 4],
    [4, 2, 3],
  ])('goes from %d, when full at %d times the baseline, to %d', (max, times, value) => {
    expect(steady({ max }).round(full(times)).limit).toMatchObject({ value, isLimiting: value < max });
  });

  it('stays at its ceiling while every call finds a slot', () => {
    expect(steady().round({ times: 2, load: 90 }).limit).toMatchObject({ value: 100, isLimiting: false });
  });

  it('takes a refused call as a sign that it is full', () => {
    expect(steady().refuse().round({ times: 2 }).changes).toEqual([77]);
  });

  it('grows faster with each full round that has no queue, up to 3 times', () => {
    expect(limitedTo23({ max: 1000 }).rounds(5, full(1.05)).changes).toEqual([34, 70, 210, 629, 1000]);
  });

  it('grows only in proportion when a queue begins, and then gains speed anew', () => {
    expect(limitedTo23().round(full(1.15)).round(full(1)).changes).toEqual([27, 39]);
  });

  it.each([
    ['grows by a fifth while it is not full', 3, 28],
    ['is lifted when it is more than 12 above 4 times the load', 2, 100],
  ])('%s', (_, load, value) => {
    expect(limitedTo23().round({ load }).changes).toEqual([value]);
  });

  it('stops cutting when the cuts add up to 40% and latency has not fallen', () => {
    expect(steady().rounds(6, full(1.8)).changes).toEqual([82, 68]);
  });

  it.each([
    ['is on target', full(1.37), [59]],
    ['is not full', { times: 2, load: 50 }, [59, 46]],
  ])('counts its cuts anew after a round that %s', (_, traffic, changes) => {
    expect(limitedTo77().round(traffic).round(full(2)).changes).toEqual(changes);
  });

  it.each([
    ['holds while there is a short queue', 1.2, []],
    ['holds, and raises no alarm, while there is a long queue', 4, []],
    ['grows again when the queue has gone', 1.1, [100]],
  ])('once it has stopped cutting, %s', (_, times, changes) => {
    expect(limitedTo77().round(full(2)).round(full(times)).changes).toEqual(changes);
  });

  it.each([
    ['rejection', 77],
    ['cancelled', 77],
    ['timeout', 77],
    ['drop', 100],
    ['error', 100],
  ] as const)('is, if its only slow result is "%s", %d', (result, value) => {
    const errors = Array(9).fill({ result: 'error' });
    expect(steady().round({ ...full(2), result }, ...errors).limit.value).toBe(value);
  });

  it.each([
    ['what the variance asks for', 100, 21],
    ['at most 5 attempts for each slot', 4, 18],
    ['at least 15 attempts', 2, 15],
  ])('samples %s', (_, max, size) => {
    const driver = new Driver({ max }).round().round(full(2));
    const { round } = driver.call();
    driver.round();
    expect(round.size).toBe(size);
  });

  it('samples for at least half of the baseline', () => {
    const driver = steady();
    const inSample = [...Array(10).fill(0), 49, 2, 0].map((ms) => driver.wait(ms).start().inSample);
    expect(inSample.slice(10)).toEqual([true, true, false]);
  });
});

describe('the baseline, as the next cut of the adaptive limit shows it,', () => {
  const cutAfter = (rounds: number, pattern: Traffic[]) =>
    steady()
      .rounds(rounds, ...pattern)
      .round(full(1.5)).limit.value;
  /** `count` of 10 attempts end early. The others are answered. */
  const early = (count: number, result: Traffic['result'], times: number) =>
    Array.from({ length: 10 }, (_, index) => (index < count ? { times: 0.1, result } : { times }));

  it.each<[string, number, Traffic[]]>([
    ['slower rounds that are full', 20, [full(1.1)]],
    ['faster rounds that are full, within the margin', 20, [full(0.9)]],
    ['slower rounds beyond the margin', 20, [{ times: 1.2 }]],
    ['a fast round of which more than a fifth was cancelled', 1, early(3, 'cancelled', 0.5)],
    ['rejections in less than half of the baseline', 1, [{ times: 0.49, result: 'rejection' }]],
  ])('is not moved by %s', (_, rounds, pattern) => {
    expect(cutAfter(rounds, pattern)).toBe(94);
  });

  it.each<[string, Traffic[]]>([
    ['answers', [{ times: 0.52 }]],
    ['rejections', [{ times: 0.52, result: 'rejection' }]],
    ['answers, and a fifth of cancelled attempts', early(2, 'cancelled', 0.52)],
    ['answers and errors', early(3, 'error', 0.52)],
  ])('moves half of the way to a much faster round of %s', (_, pattern) => {
    expect(cutAfter(1, pattern)).toBe(74);
  });

  it.each<[string, Traffic[]]>([
    ['answers', [{ times: 1.1 }]],
    ['answers and many cancelled attempts', early(3, 'cancelled', 1.1)],
  ])('rises slowly with slightly slower rounds of %s', (_, pattern) => {
    expect(cutAfter(20, pattern)).toBe(98);
  });

  it('comes from the first round, even if that is full', () => {
    expect(new Driver().round(full(1)).round(full(1.5)).changes).toEqual([94]);
  });
});

describe('the alarm of the adaptive limit', () => {
  it.each<[string, Traffic, number[]]>([
    ['is off until latency has doubled, beyond chance', { times: 2.2, load: 90 }, []],
    ['then cuts to the usual load', { times: 2.3, load: 90 }, [16]],
    ['is off for 11 calls', { times: 4, load: 11 }, []],
    ['cuts 12 calls to a third', { times: 4, load: 12 }, [4]],
    ['cuts fewer calls if they fill the limit', { times: 4, load: 9, full: true }, [3]],
  ])('%s', (_, traffic, changes) => {
    expect(steady().calls(11, traffic).changes).toEqual(changes);
  });

  it.each([
    [2.4, 3],
    [2.5, 1],
  ])('needs more latency at a small limit: %d times the baseline cuts 4 to %d', (times, value) => {
    expect(steady({ max: 4 }).untilChange(full(times)).changes).toEqual([value]);
  });

  it('needs more latency while the baseline is uncertain', () => {
    expect(new Driver().round().round({ times: 2.5, load: 90 }).changes).toEqual([]);
  });

  it.each<[string, () => Driver, number]>([
    ['to no fewer than 4 for a low usual load', () => steady({}, 2), 4],
    ['to a third if the usual load is higher', () => steady({}, 50), 30],
    ['to a usual load that had no queue', () => steady().round({ times: 1.5, load: 60 }), 16],
    ['to a third if only the first round is known', () => new Driver().round(), 30],
  ])('cuts 90 calls %s', (_, driver, value) => {
    expect(driver().untilChange({ times: 10, load: 90 }).changes).toEqual([value]);
  });

  it.each([
    [12, 10],
    [30, 15],
    [90, 23],
  ])('at a load of %d first measures %d more attempts', (load, attempts) => {
    expect(new Driver().round().callsUntilChange({ times: 10, load })).toBe(1 + attempts);
  });

  it('first waits for 50 ms, since a garbage collection may be the cause', () => {
    const driver = steady();
    driver.start();
    expect(driver.wait(400).refuse(90).wait(49).refuse(90).changes).toEqual([]);
    expect(driver.wait(1).refuse(90).changes).toEqual([16]);
  });

  it.each([
    ['no cut', { times: 1 }, []],
    ['the usual correction', full(2), [77]],
  ])('gives way to %s if the next round is not alarming', (_, traffic, changes) => {
    const driver = steady().calls(9, { times: 2.2 }).calls(1, { times: 4 });
    expect(driver.round(traffic).changes).toEqual(changes);
  });

  it('cuts while the attempts that raised it still hang, though later ones are answered', () => {
    const driver = steady();
    driver.hangSample();
    expect(driver.wait(400).untilChange({ load: 30 }).changes).toEqual([10]);
  });

  it.each([
    [36, false],
    [37, true],
  ])('takes a new sample when calls pile up from 16 to %d: %s', (load, inSample) => {
    const driver = steady();
    driver.hangSample();
    driver.start({ load });
    expect(driver.start({ load }).inSample).toBe(inSample);
  });

  it('takes no new sample for calls that pile up before the sample is full', () => {
    const driver = steady();
    const [first, , , last] = [1, 1, 90, 90].map((load) => driver.start({ load }));
    expect(last!.round).toBe(first!.round);
  });

  it('takes no new sample for calls that pile up before there is a baseline', () => {
    const driver = new Driver();
    driver.hangSample();
    driver.start({ load: 90 });
    expect(driver.start({ load: 90 }).inSample).toBe(false);
  });

  it('leads to the capacity plus a short queue, if latency falls with the load', () => {
    expect(steady().untilChange(OVERLOAD).rounds(2).changes).toEqual([16, 8, 23]);
  });

  it('is ended, and the latency accepted, if latency does not fall with the load', () => {
    expect(steady().untilChange(OVERLOAD).rounds(5, OVERLOAD).changes).toEqual([16, 11, 100]);
  });

  it('compares the lower load with the latest round', () => {
    const driver = steady().calls(1, { times: 3, load: 90 }).untilChange({ times: 6, load: 90 });
    expect(driver.round({ times: 3 }).changes).toEqual([16, 5]);
  });

  it('compares the lower load with the round that raised it, if the latest has few attempts', () => {
    const driver = steady();
    driver.start();
    driver.wait(400).refuse(90).wait(50).refuse(90);
    expect(driver.round({ times: 2 }).changes).toEqual([16, 8]);
  });

  it('cuts once and then holds, if the limit was already in use and latency does not fall', () => {
    expect(limitedTo23().untilChange(OVERLOAD).round(OVERLOAD).rounds(3, full(4)).changes).toEqual([8]);
  });
});

describe('the experiment that replicas run together', () => {
  function at(time: number, driver: Driver) {
    jest.setSystemTime(time);
    return driver.forget();
  }

  it('halves the limit, and comes back to the capacity that was known', () => {
    expect(at(TURN, limitedTo77()).refuse().rounds(2).changes).toEqual([39, 19, 78]);
  });

  it.each([
    ['the last round was full', true, false, [13]],
    ['this round is full', false, true, [13]],
    ['neither round is full, it does not', false, false, []],
  ])('starts for a short queue if %s', (_, wasFull, isFull, changes) => {
    const driver = at(TURN, limitedTo23().round({ times: 1.3, full: wasFull }));
    driver.start({ full: isFull });
    expect(driver.changes).toEqual(changes);
  });

  it('does not start without a queue', () => {
    expect(at(TURN, limitedTo23().round(full(1.1))).refuse().changes).toEqual([]);
  });

  it('does not start directly after another experiment', () => {
    const driver = limitedTo23().untilChange(OVERLOAD).round(full(1.5));
    expect(at(TURN, driver).refuse().changes).toEqual([]);
  });

  it.each([
    [100, 199, [39]],
    [100, 201, []],
    [10, 75, [39]],
    [10, 76, []],
  ])('may be late by one latency or 75 ms: at a baseline of %d ms, by %d ms', (baselineMs, lateMs, changes) => {
    expect(at(TURN + lateMs, limitedTo77({ baselineMs })).refuse().changes).toEqual(changes);
  });

  it.each([
    [16_000, []],
    [32_000, [39]],
  ])('has a period of 32 s for full rounds of 2 s: at %d ms', (time, changes) => {
    expect(at(time, limitedTo77()).refuse().changes).toEqual(changes);
  });

  it.each<[string, () => Driver, number]>([
    ['as a routine', () => at(TURN, limitedTo77({ baselineMs: 10 })).refuse(), 18],
    ['when the limit holds', () => at(TURN, limitedTo77({ baselineMs: 10 }).round(full(2))).refuse(), 18],
    ['unlike that of an alarm', () => steady({ baselineMs: 10 }).untilChange(OVERLOAD), 10],
  ])('lasts for 150 ms %s', (_, driver, callsOf9Ms) => {
    expect(driver().callsUntilChange()).toBe(callsOf9Ms);
  });

  it('starts within 4 s when the limit holds, and accepts a latency that does not fall', () => {
    const driver = at(4000, limitedTo23({ max: 1000 }).untilChange(OVERLOAD).round(full(4))).refuse();
    // Half, then 70% of that, then 4 times as much, then the fastest growth.
    expect(driver.rounds(3, full(4)).changes).toEqual([4, 3, 11, 34]);
  });
});

it.each([5, 10])('does not cut the limit for one pause that held up %i attempts', (held) => {
  const driver = steady({ baselineMs: 10 });
  const attempts = Array.from({ length: held }, () => driver.start());
  driver.wait(60);
  attempts.forEach((attempt) => driver.end(attempt));
  expect(driver.calls(30).changes).toEqual([]);
});
