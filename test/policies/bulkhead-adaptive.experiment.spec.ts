import { Baseline } from '../../lib/policies/bulkhead/adaptive/baseline.js';
import { DropRate } from '../../lib/policies/bulkhead/adaptive/drop-rate.js';
import { Experiment, type ExperimentReason } from '../../lib/policies/bulkhead/adaptive/experiment.js';
import type { Round } from '../../lib/policies/bulkhead/adaptive/round.js';
import { roundOf } from './bulkhead-adaptive.driver.js';

const UNCLEAR = { kind: 'unclear' };
const NOT_LOAD = { kind: 'not-load' };
const DROPS_ENDED = { kind: 'drops-ended' };
const lower = (factor: number) => ({ kind: 'go-lower', factor });
const capacity = (concurrency: number) => ({ kind: 'capacity', concurrency });

/** A round of 100 attempts. */
const dropping = (percent: number, ms = 100) => roundOf(ms, { answers: 100 - percent, drops: percent });

/** The baseline is 100 ms. At the default variance, its margin is 0.15: from 86 ms to 116 ms. */
function experimentOn(
  reason: ExperimentReason,
  before: Round,
  { isVerified = true, variance = 0.01, usual = 0, followsLoad = false, known = 0, isLowest = false } = {},
) {
  const baseline = Object.assign(new Baseline(), { isVerified, variance });
  baseline.learn(roundOf(100, { answers: 100 }), 0);
  const drops = Object.assign(new DropRate(), { usual, followsLoad });
  const experiment = new Experiment(reason, before, baseline, drops, known);

  /** The finding, with its number rounded to two decimals. */
  function judge(round: Round, limit = 10) {
    const entries = Object.entries(experiment.judge(round, 0, limit, isLowest));
    return Object.fromEntries(entries.map(([key, value]) => [key, key === 'kind' ? value : +Number(value).toFixed(2)]));
  }
  return { experiment, baseline, drops, judge };
}

describe('the sample of an experiment', () => {
  it.each([
    ['drops', 2, 30],
    ['drops', 3, 40],
    ['routine', 2, 12],
    ['routine', 4, 20],
    ['alarm', 4, 12],
    ['alarm', 20, 20],
    ['alarm', 90, 50],
  ] as const)('for %s at a limit of %d has %d attempts, if a usual round has 50', (reason, limit, size) => {
    expect(experimentOn(reason, roundOf(400), { variance: 0.5 }).experiment.sampleSize(limit)).toBeCloseTo(size);
  });
});

describe('an experiment on latency', () => {
  it.each([
    ['by half', 190, 0.5],
    ['in proportion to the latency', 250, 0.4],
    ['to no less than a quarter', 500, 0.25],
  ])('cuts again %s while latency falls but is clearly high', (_, ms, factor) => {
    const { judge, baseline } = experimentOn('alarm', roundOf(1000));
    expect(judge(roundOf(ms))).toEqual(lower(factor));
    expect(baseline.ms).toBeCloseTo(100);
  });

  it('cuts again when latency falls below the baseline, and moves the baseline 80% of the way', () => {
    const { judge, baseline } = experimentOn('alarm', roundOf(400));
    expect(judge(roundOf(50))).toEqual(lower(0.5));
    expect(baseline.ms).toBeCloseTo(57.4, 1);
  });

  it('verifies a baseline by cutting until latency stops falling', () => {
    const { judge, baseline } = experimentOn('alarm', roundOf(400), { isVerified: false });
    expect(judge(roundOf(95), 20)).toEqual(lower(0.5));
    expect(baseline.ms).toBeCloseTo(100);
    expect(baseline.isVerified).toBe(false);
    expect(judge(roundOf(95)).kind).toBe('capacity');
    expect(baseline.isVerified).toBe(true);
  });

  it.each([
    ['40% of the way to a latency within its margin', 400, 110, 103.9],
    ['40% of the way to a slightly lower latency', 400, 90, 95.9],
    ['40% of the way to a higher latency that the cut did not change', 150, 150, 117.6],
    ['70% of the way to a lower latency that the cut did not change', 50, 50, 61.6],
    ['nowhere for a higher latency that was still falling', 400, 170, 100],
  ])('ends, and moves the baseline %s', (_, beforeMs, ms, baselineMs) => {
    const { judge, baseline } = experimentOn('alarm', roundOf(beforeMs));
    expect(judge(roundOf(ms)).kind).toBe('capacity');
    expect(baseline.ms).toBeCloseTo(baselineMs, 1);
  });

  it('finds the capacity from the best throughput of its rounds', () => {
    const { judge } = experimentOn('alarm', roundOf(800));
    judge(roundOf(200), 60);
    expect(judge(roundOf(100), 10)).toEqual(capacity(30));
  });

  it.each([
    ['the capacity that was known', 25, 100, 25],
    ['the limit that it has tried', 0, 150, 10],
  ])('finds no less than %s', (_, known, ms, concurrency) => {
    expect(experimentOn('routine', roundOf(400), { known }).judge(roundOf(ms))).toEqual(capacity(concurrency));
  });

  it('goes back to the earlier load if every attempt fails', () => {
    const failed = roundOf(100, { answers: 0 });
    expect(experimentOn('alarm', roundOf(400, { load: 70 })).judge(failed)).toEqual(capacity(70));
  });

  it.each([
    ['overload', 175, 'capacity'],
    ['overload', 185, 'unclear'],
    ['routine', 320, 'capacity'],
    ['routine', 330, 'unclear'],
  ] as const)('for %s that stays at %d ms finds: %s', (reason, ms, kind) => {
    expect(experimentOn(reason, roundOf(ms)).judge(roundOf(ms)).kind).toBe(kind);
  });

  it.each(['alarm', 'recheck'] as const)('for %s needs two unchanged rounds of alike latencies', (reason) => {
    const { judge, baseline } = experimentOn(reason, roundOf(400));
    expect([judge(roundOf(400)), judge(roundOf(400))]).toEqual([lower(0.7), NOT_LOAD]);
    expect(baseline.ms).toBeCloseTo(400);
  });

  it.each([
    ['a variance below 0.05', 0.01, 0.2, lower(0.7)],
    ['a variance above 0.05', 0.01, 0.25, NOT_LOAD],
    ['less than a third of the usual variance', 0.9, 0.45, lower(0.7)],
    ['more than a third of the usual variance', 0.9, 0.55, NOT_LOAD],
  ])('suspects a queue only if latencies are alike: %s', (_, variance, spread, finding) => {
    expect(experimentOn('alarm', roundOf(400), { variance }).judge(roundOf(400, { spread }))).toEqual(finding);
  });

  it.each([
    ['stays the same', 400, NOT_LOAD],
    ['has fallen', 800, UNCLEAR],
  ])('ends at the lowest limit if a high latency %s', (_, beforeMs, finding) => {
    expect(experimentOn('alarm', roundOf(beforeMs), { isLowest: true }).judge(roundOf(400))).toEqual(finding);
  });

  it.each([
    ['alike', 0, UNCLEAR],
    ['varied', 0.4, NOT_LOAD],
  ])('judges a high latency that has stopped falling by its %s answers', (_, spread, finding) => {
    const { judge } = experimentOn('alarm', roundOf(800));
    expect([judge(roundOf(400)), judge(roundOf(400, { spread }))]).toEqual([lower(0.25), finding]);
  });

  describe('takes for an effect of its cut', () => {
    /** With a baseline that is not verified, only an effect leads to a cut by half or more. */
    function seesEffect(before: Round, round: Round, reason: ExperimentReason = 'overload') {
      return experimentOn(reason, before, { isVerified: false }).judge(round).kind === 'go-lower';
    }

    it.each([
      [116, false],
      [117, true],
    ])('a fall from %d ms to 100 ms: %s', (ms, expected) => {
      expect(seesEffect(roundOf(ms), roundOf(100))).toBe(expected);
    });

    // 2.5 standard errors are a factor of 1.8 here.
    it.each([
      [175, 100, 11, false],
      [185, 100, 11, true],
      [700, 400, 40, false],
      [740, 400, 40, true],
      // 70% of what a queue would give, if the load is halved, is a factor of 1.62.
      [640, 400, 20, false],
      [660, 400, 20, true],
    ])(
      'a fall of varied latencies from %d ms to %d ms, at a load cut from %d to 10: %s',
      (from, to, load, expected) => {
        expect(seesEffect(roundOf(from, { spread: 0.5, load }), roundOf(to, { spread: 0.5 }))).toBe(expected);
      },
    );

    it.each([
      ['overload', true],
      ['routine', false],
    ] as const)('a rise, if the reason is %s: %s', (reason, expected) => {
      expect(seesEffect(roundOf(100), roundOf(150), reason)).toBe(expected);
    });

    it.each([
      [25, false],
      [26, true],
    ])('the end of %d drops in 100 attempts: %s', (percent, expected) => {
      expect(seesEffect(dropping(percent), dropping(0))).toBe(expected);
    });
  });

  it.each([
    [50, 100, capacity(10)],
    [51, 100, lower(0.5)],
    [51, 175, lower(0.5)],
    [51, 185, lower(0.25)],
  ])('cuts for drops that are a quarter above the usual quarter: %d in 100, at %d ms', (percent, ms, finding) => {
    expect(experimentOn('alarm', roundOf(100), { usual: 0.25 }).judge(dropping(percent, ms))).toEqual(finding);
  });

  it.each([
    ['routine', 4, 0.04],
    ['routine', 5, 0.2],
    ['alarm', 4, 0.2],
  ] as const)('for %s with %d drops in 100 leaves a usual share of 0.2 at %d', (reason, percent, usual) => {
    const { judge, drops } = experimentOn(reason, roundOf(100), { usual: 0.2 });
    judge(dropping(percent));
    expect(drops.usual).toBe(usual);
  });
});

describe('an experiment on drops', () => {
  it.each([
    [4, false, 0.04],
    [14, true, 0.05],
  ])('ends at %d drops in 100 (drops followed the load before: %s)', (percent, followsLoad, usual) => {
    const { judge, drops } = experimentOn('drops', dropping(50), { followsLoad });
    expect(judge(dropping(percent))).toEqual(DROPS_ENDED);
    expect(drops).toMatchObject({ usual, followsLoad: true });
  });

  it.each([
    [5, false],
    [16, true],
  ])('cuts a second time at %d drops in 100 (drops followed the load before: %s)', (percent, followsLoad) => {
    expect(experimentOn('drops', dropping(percent), { followsLoad }).judge(dropping(percent))).toEqual(lower(0.5));
  });

  it('cuts to a quarter while the dependency still has a queue, though drops have ended', () => {
    expect(experimentOn('drops', dropping(50, 200)).judge(dropping(0, 200))).toEqual(lower(0.25));
  });

  it.each([
    [185, 4, capacity(10)],
    [175, 4, DROPS_ENDED],
    [185, 5, lower(0.5)],
  ])('lets latency decide only if it fell clearly and drops ended: from %d ms, %d in 100', (ms, percent, finding) => {
    expect(experimentOn('drops', dropping(50, ms)).judge(dropping(percent))).toEqual(finding);
  });

  it.each([
    ['more than half of the attempts are dropped', 51, 51, lower(0.5)],
    ['not when half are dropped', 50, 50, NOT_LOAD],
    ['drops fall below 40% of what they were', 50, 19, lower(0.5)],
    ['not when they fall less', 50, 20, NOT_LOAD],
  ])('goes on cutting while %s', (_, first, second, finding) => {
    const { judge } = experimentOn('drops', dropping(50));
    expect([judge(dropping(first)), judge(dropping(second))]).toEqual([lower(0.5), finding]);
  });

  it.each([
    ['the mean of two rounds', 30, 0.25],
    ['at most a quarter more than the last round', 12, 0.15],
  ])('takes for the usual share %s', (_, last, usual) => {
    const { judge, drops } = experimentOn('drops', dropping(50));
    judge(dropping(20));
    judge(dropping(last));
    expect(drops.usual).toBeCloseTo(usual, 5);
  });

  it.each([
    [90, NOT_LOAD, 0.9],
    [91, lower(0.5), 0],
  ])('at the lowest limit accepts up to 90 drops in 100 as usual: %d', (percent, finding, usual) => {
    const { judge, drops } = experimentOn('drops', dropping(50), { isLowest: true });
    expect(judge(dropping(percent))).toEqual(finding);
    expect(drops.usual).toBe(usual);
  });

  it.each([
    ['goes down to the lowest limit', false, lower(0.5), true],
    ['waits for 8 rounds at the lowest limit', true, NOT_LOAD, false],
  ])('%s, if drops followed the load before', (_, isLowest, ninth, followsLoad) => {
    const { judge, drops } = experimentOn('drops', dropping(30), { followsLoad: true, isLowest });
    expect(Array.from({ length: 9 }, () => judge(dropping(30)))).toEqual([...Array(8).fill(lower(0.5)), ninth]);
    expect(drops.followsLoad).toBe(followsLoad);
  });
});
