import { describe, expect, it, jest } from '@jest/globals';
import { Retry, Timeout } from 'nestjs-breakwater';
import { CallTiming } from '../../lib/call/time/call-timing.js';
import { StreamProgress } from '../../lib/policies/timeout/stream-progress.js';
import { succeeds } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';

it.each(['attempt', 'total'])('names the %s timeout and its duration in the error', async (phase) => {
  const app = await protect('promise', [Timeout({ name: 'crm', [phase]: 100 })]);
  const caller = await app.call();
  await advance(100);
  expect(caller.error).toMatchObject({ message: `Client.run: ${phase} timeout "crm" passed after 100 ms` });
});

it('reports no timeout for a call that answered in time', async () => {
  const app = await protect('promise', [Timeout(100)]);
  await app.callThat(succeeds());
  await advance(200);
  expect([app.events.map(({ type }) => type), app.attempts[0].signal.aborted]).toEqual([['success'], false]);
});

it('does not limit a promise by an idle timeout', async () => {
  const app = await protect('promise', [Retry(), Timeout({ idle: 100 })]);
  const caller = await app.call();
  await advance(1000);
  app.dependency.latest.succeed();
  await advance();
  expect(caller.result).toEqual(['ok']);
});

it.each([
  ['promise', 1],
  ['observable', 0],
] as const)('warns of an idle timeout only where it has no effect: %s', async (kind, warnings) => {
  const { logs } = await protect(kind, [Timeout({ idle: 100 })]);
  expect(logs.texts('warn').filter((text) => text.includes('idle has no effect'))).toHaveLength(warnings);
});

describe('a stream under a total timeout of 1000 ms', () => {
  it.each([
    ['item 900', true],
    ['item 899', false],
    ['item 100, item 950', false],
    ['item 0, pull 0, pull 400, item 950', true],
    ['item 0, pull 499', true],
    ['item 0, pull 500', false],
  ])('after %s, had enough time: %s', (steps, expected) => {
    useFakeTime();
    const startedAt = performance.now();
    const goTo = (ms: number) => jest.advanceTimersByTime(startedAt + ms - performance.now());
    const timing = new CallTiming(startedAt);
    timing.beginAttempt(startedAt);
    const progress = new StreamProgress();
    for (const [step, ms] of steps.split(', ').map((each) => each.split(' '))) {
      goTo(Number(ms));
      if (step === 'item') progress.onItem();
      else progress.onPull();
    }
    goTo(1000);
    expect(progress.hadEnoughTime(timing, 1000)).toBe(expected);
  });
});
