import { expect, it } from '@jest/globals';
import { LatencyPercentile } from '../../lib/policies/hedge/latency-percentile.js';

function measure(percentile: number) {
  const latency = new LatencyPercentile(percentile);
  const recorder = (answered: boolean) => (count: number, ms: number) => {
    for (let index = 0; index < count; index++) latency.record(ms, { answered });
    return latency.ms;
  };
  return { latency, answers: recorder(true), failures: recorder(false) };
}

it.each([
  [50, 20],
  [95, 20],
  [99, 100],
  [99.9, 1000],
])('knows p%d after %i answers, and failures are no answers', (percentile, needed) => {
  const { answers, failures } = measure(percentile);
  failures(3, 1);
  expect([answers(needed - 1, 10), answers(1, 10)]).toEqual([undefined, 11]);
});

it.each([
  [0, 1],
  [0.5, 1],
  [1, 2],
  [100, 104],
])('rounds %d ms up to %i ms', (ms, rounded) => {
  expect(measure(95).answers(20, ms)).toBe(rounded);
});

it('takes an answer of ten hours as one of about an hour', () => {
  expect(Math.round(measure(95).answers(20, 36_000_000)! / 60_000)).toBe(59);
});

it('gives the shortest time that covers the share, and keeps its answers for another percentile', () => {
  const { latency, answers } = measure(50);
  answers(10, 10);
  expect(answers(10, 100)).toBe(11);
  latency.configure(51);
  expect(latency.ms).toBe(104);
});

it('follows a change with every tenth call', () => {
  const { answers } = measure(95);
  answers(20, 10);
  expect([answers(9, 100), answers(1, 100)]).toEqual([11, 104]);
});

it('lets 20 new answers outweigh 30 old ones', () => {
  const { answers } = measure(50);
  answers(30, 10);
  expect(answers(20, 100)).toBe(104);
});

it('is not moved by quick failures', () => {
  const { answers, failures } = measure(50);
  failures(10, 1);
  answers(12, 10);
  expect(answers(8, 100)).toBe(11);
});

it('stays at the slowest answer while the slower attempts never answer, until all answers are forgotten', () => {
  const { answers, failures } = measure(50);
  answers(20, 10);
  expect([failures(100, 1000), failures(500, 1000)]).toEqual([11, undefined]);
});
