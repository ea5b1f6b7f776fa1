import { jest } from '@jest/globals';
import { Baseline } from '../../lib/policies/bulkhead/adaptive/baseline.js';
import { DropRate } from '../../lib/policies/bulkhead/adaptive/drop-rate.js';
import { ExperimentSchedule } from '../../lib/policies/bulkhead/adaptive/experiment-schedule.js';
import { Round } from '../../lib/policies/bulkhead/adaptive/round.js';
import { useFakeTime } from '../support/time.js';
import { roundOf } from './bulkhead-adaptive.driver.js';

describe('a round of the adaptive limit', () => {
  function started(size: number, minSize = size) {
    const round = new Round(minSize, 0);
    return { round, attempts: Array.from({ length: size }, () => round.start(1000, 1)) };
  }

  it.each([
    ['enough attempts', [1000, 1100, 1200, 1300], [true, true, true, false]],
    ['enough time', [1000, 1000, 1000, 1049, 1050, 1050], [true, true, true, true, true, false]],
  ])('takes attempts into its sample until it also has %s', (_, starts, inSample) => {
    const round = new Round(3, 50);
    expect(starts.map((now) => round.start(now, 1).inSample)).toEqual(inSample);
  });

  it('measures only its sample', () => {
    const round = new Round(2, 0);
    const [first, second, late] = [4, 8, 90].map((load) => round.start(0, load));
    round.end(late!, 5000, true);
    round.end(first!, 9, false);
    round.end(second!, 9, false);
    expect(round).toMatchObject({ size: 2, count: 2, load: 6, drops: 0, saturated: false });
  });

  it('gives the geometric mean of the latencies, each with 1 ms added for noise', () => {
    const { round, attempts } = started(3);
    [9, 999, undefined].forEach((ms, index) => round.end(attempts[index]!, ms, false));
    expect(Math.exp(round.latency(2000))).toBeCloseTo(100);
  });

  it('counts an unanswered attempt with its age', () => {
    const { round, attempts } = started(2);
    round.end(attempts[0]!, 9, false);
    expect(Math.exp(round.latency(1999))).toBeCloseTo(100);
  });

  it.each([
    [1, 0],
    [2, 2],
    [6, 1.2],
  ])('gives %d answers whose logarithms are 1 off the mean a sample variance of %d', (answers, variance) => {
    expect(roundOf(100, { answers, spread: 1 }).variance).toBeCloseTo(variance);
  });

  it('gives the share of drops among the attempts that have ended', () => {
    const { round, attempts } = started(10);
    expect(round.dropShare).toBe(0);
    attempts.slice(0, 4).forEach((attempt, index) => round.end(attempt, undefined, index === 0));
    expect(round.dropShare).toBe(0.25);
  });

  it.each([
    [9, 0, false],
    [10, 0, true],
    [10, 1, false],
  ])('with %d drops and %d answers is all drops: %s', (drops, answers, isAllDrops) => {
    expect(roundOf(100, { drops, answers }).isAllDrops).toBe(isAllDrops);
  });

  it.each([
    ['does not wait for a tenth of its sample that is as old as the answers', [99, 99], 1, 100, true],
    ['waits for an attempt that is younger than the answers', [99, 99], 1, 98, false],
    ['waits for more than a tenth of its sample', [99, 99], 2, 9000, false],
    // The mean is 100 ms, and one standard deviation is a factor of 26.
    ['waits until an attempt is one standard deviation above the mean', [9, 999], 1, 2500, false],
    ['does not wait for an attempt that is more than one standard deviation above the mean', [9, 999], 1, 2700, true],
    ['waits for 5 s if it has no answer to compare with', [], 1, 4999, false],
    ['waits no longer than 5 s if it has no answer to compare with', [], 1, 5000, true],
  ])('%s', (_, latencies: number[], pending, age, isComplete) => {
    const { round, attempts } = started(10);
    attempts.slice(pending).forEach((attempt, index) => round.end(attempt, latencies[index], false));
    expect(round.isComplete(1000 + age)).toBe(isComplete);
  });
});

describe('the baseline of the adaptive limit', () => {
  function learned(answers: number, variance = 0.25) {
    const baseline = Object.assign(new Baseline(), { variance });
    baseline.learn(roundOf(100, { answers }), 0);
    return baseline;
  }

  it('has no latency at first, and asks for a short round', () => {
    expect(new Baseline()).toMatchObject({ ms: 0, sampleSize: 10, isVerified: false });
  });

  it.each([
    [0.01, 10],
    [0.5, 50],
    [4, 100],
  ])('at a variance of %d asks for %d attempts', (variance, size) => {
    expect(learned(10, variance).sampleSize).toBeCloseTo(size);
  });

  it.each([
    ['two standard errors of the difference', 0.8, 0.8],
    ['at least 0.15', 0.001, 0.15],
  ])('allows for chance %s', (_, variance, margin) => {
    expect(learned(10, variance).margin(roundOf(100))).toBeCloseTo(margin);
  });

  it.each([
    ['quickly to a higher', 1.25, 0.95],
    ['slowly to a lower', 0.05, 0.23],
  ])('moves %s variance', (_, variance, expected) => {
    const baseline = new Baseline();
    baseline.noteVariance({ variance } as Round);
    expect(baseline.variance).toBeCloseTo(expected);
  });

  it('gives its first rounds equal weight', () => {
    const baseline = learned(10);
    baseline.learn(roundOf(400), 0);
    expect(baseline.ms).toBeCloseTo(200);
    baseline.learn(roundOf(1600), 0);
    expect(baseline.ms).toBeCloseTo(400);
  });

  it('gives a later round a weight of 5%', () => {
    const baseline = learned(400);
    baseline.learn(roundOf(200), 0);
    expect(baseline.ms).toBeCloseTo(103.5, 1);
  });
});

describe('the drop rate of the adaptive limit', () => {
  const rateWith = (fields: Partial<DropRate> = {}) => Object.assign(new DropRate(), fields);

  /** No drop follows another. */
  function feed(rate: DropRate, attempts: number, drops: number) {
    for (let index = 0; index < attempts; index++) {
      rate.countAttempt();
      if (index < drops) rate.countDrop(0, 0);
      rate.countAnswer(0);
    }
    return rate;
  }

  it.each([
    [0, 12],
    // 50 usual, 10 tolerated, and 12 by chance.
    [0.5, 72],
  ])('at a usual share of %d tolerates %d drops in 100 attempts', (usual, drops) => {
    expect(feed(rateWith({ usual }), 100, drops).isHigh).toBe(false);
    expect(feed(rateWith({ usual }), 100, drops + 1).isHigh).toBe(true);
  });

  it.each([
    [0.02, 6],
    [0.2, 10],
  ])('at a usual share of %d is high after %d drops in a row', (usual, streak) => {
    const rate = feed(rateWith({ usual }), 150, 0);
    for (let drops = 1; drops < streak; drops++) rate.countDrop(0, 0);
    expect(rate.isHigh).toBe(false);
    rate.countDrop(0, 0);
    expect(rate.isHigh).toBe(true);
  });

  it.each([
    ['moves the usual share a fifth of the way up', { usual: 0.1 }, 60, 0.14],
    ['does not raise a usual share of 20%', { usual: 0.2 }, 60, 0.2],
    ['does not raise the usual share if drops follow the load', { usual: 0.1, followsLoad: true }, 60, 0.1],
    ['always lowers the usual share', { usual: 0.3, followsLoad: true }, 20, 0.26],
  ])('after 200 attempts %s', (_, fields, drops, usual) => {
    const rate = feed(rateWith(fields), 199, drops);
    expect(rate.usual).toBe(fields.usual);
    expect(feed(rate, 1, 0).usual).toBeCloseTo(usual, 5);
  });

  it('then halves the weight of those attempts', () => {
    const rate = feed(rateWith(), 200, 20);
    expect(feed(rate, 99, 0).usual).toBeCloseTo(0.02, 5);
    // 10 drops in 200 attempts.
    expect(feed(rate, 1, 0).usual).toBeCloseTo(0.026, 5);
  });

  it.each([
    [99, false],
    [100, true],
  ])('after a restart at 100 ms counts the drops of attempts from %d ms: %s', (startedAt, isHigh) => {
    const rate = rateWith();
    rate.restart(100);
    for (let drops = 0; drops < 3; drops++) rate.countDrop(startedAt, 200);
    expect(rate.isHigh).toBe(isHigh);
  });

  it('counts the answers to attempts that started after the last drop', () => {
    const rate = rateWith();
    rate.countAnswer(0);
    expect(rate.answersSinceDrop).toBe(1);
    rate.countDrop(0, 100);
    [99, 100, 101].forEach((startedAt) => rate.countAnswer(startedAt));
    expect(rate.answersSinceDrop).toBe(2);
  });
});

describe('the experiment schedule of the adaptive limit', () => {
  function turnsAmong(times: number[], roundsMs: number[] = [], soon = false) {
    useFakeTime();
    const schedule = new ExperimentSchedule();
    roundsMs.forEach((ms) => schedule.noteRound(ms));
    return times.filter((time) => (jest.setSystemTime(time), schedule.takeTurn(100, soon)));
  }

  it('gives one turn in each period', () => {
    expect(turnsAmong([4010, 4010, 4020, 8000])).toEqual([4010, 8000]);
  });

  it('gives no turn after the grace time', () => {
    expect(turnsAmong([3999, 4101, 8100])).toEqual([8100]);
  });

  it.each([
    ['is at least 4 s', [10], false, 4000],
    ['stays 4 s while 12 rounds fit', [333], false, 4000],
    ['doubles when 12 rounds do not fit', [334], false, 8000],
    ['doubles until 12 rounds fit', [1000], false, 16_000],
    ['is moved only a tenth of the way by one long round', [300, 3900], false, 8000],
    ['is 4 s if an experiment is needed soon', [1000], true, 4000],
  ])('has a period that %s', (_, roundsMs, soon, period) => {
    const everySecond = Array.from({ length: 32 }, (_, index) => 1000 * (index + 1));
    expect(turnsAmong(everySecond, roundsMs, soon).slice(0, 2)).toEqual([period, 2 * period]);
  });
});
