import { describe, expect, it, jest } from '@jest/globals';
import { Hedge, ResilienceService, Resilient, Retry } from 'nestjs-breakwater';
import { Runtime } from '../../lib/pipeline/runtime.js';
import { HedgeBudget } from '../../lib/policies/hedge/hedge-budget.js';
import { hedgePolicy } from '../../lib/policies/hedge/hedge.policy.js';
import { after, fails, hangs, succeeds } from '../support/dependency.js';
import { httpError, protect, type Protected } from '../support/protect.js';
import { advance } from '../support/time.js';

const snapshotOf = (app: Protected) => hedgePolicy.snapshots!(app.get(Runtime).states.of(hedgePolicy))[0];

/** Makes slow calls one after another, and gives `H` for each that was hedged and `-` for the others. */
async function slowCalls(app: Protected, count: number) {
  let pattern = '';
  while (pattern.length < count) {
    const before = app.attempts.length;
    await app.call();
    jest.advanceTimersByTime(100);
    app.dependency.latest.succeed();
    pattern += app.attempts.length - before > 1 ? 'H' : '-';
    await advance();
  }
  return pattern;
}

describe('the budget', () => {
  it('goes into debt by what fast calls had added', async () => {
    const app = await protect('promise', [Hedge({ after: 100, budget: 50 })]);
    await app.repeat(2, succeeds());
    app.dependency.does(hangs);
    expect(await slowCalls(app, 7)).toBe('HHH---H');
  });

  it('starts without a debt when reconfigure turns it on', async () => {
    const policies = { search: { hedge: { after: 100, budget: false as const } } };
    const app = await protect('promise', [Resilient('search')], { policies });
    expect(await slowCalls(app, 2)).toBe('HH');
    app.get(ResilienceService).reconfigure('search', { hedge: { budget: 50 } });
    expect(await slowCalls(app, 3)).toBe('H-H');
  });

  it('keeps what a burst of calls has earned when the next call starts', () => {
    const budget = new HedgeBudget({ percent: 100, reserve: 0 });
    for (let call = 0; call < 15; call++) budget.onCallStarted();
    for (let call = 0; call < 15; call++) budget.onCallEnded({ wasSlow: false });
    budget.onCallStarted();
    let hedges = 0;
    for (; hedges < 20 && budget.allows(0); hedges++) budget.spend();
    expect(hedges).toBe(15);
  });
});

describe('the snapshot', () => {
  it.each([
    [30, 30],
    [false as const, 100],
  ])('shows the share of hedges under the budget %s', async (budget, budgetPercent) => {
    const app = await protect('promise', [Hedge({ name: 'search', after: 100, budget })]);
    expect(snapshotOf(app).usedPercent).toBe(0);
    await slowCalls(app, 1);
    await app.repeat(3, succeeds());
    const counts = { calls: 4, hedges: 1, wins: 1 };
    expect(snapshotOf(app)).toEqual({ name: 'search', ...counts, usedPercent: 25, budgetPercent, delays: [] });
  });

  it('counts a retried call once', async () => {
    const app = await protect('promise', [Retry({ backoff: 10 }), Hedge()]);
    const caller = await app.callThat(fails(), succeeds());
    await advance(10);
    expect([caller.result, snapshotOf(app).calls]).toEqual([['ok'], 1]);
  });

  it('shows a percentile after 20 answers, and a 404 is an answer', async () => {
    const app = await protect('promise', [Hedge({ after: ' P90 ' as never })]);
    expect(snapshotOf(app).delays).toEqual([]);
    app.dependency.does(after(10, fails(httpError(404))));
    await Promise.all(Array.from({ length: 20 }, () => app.call()));
    await advance(10);
    expect(snapshotOf(app).delays).toEqual([{ method: 'Client.run', afterMs: 11 }]);
  });

  it('is absent with one attempt', async () => {
    expect(snapshotOf(await protect('promise', [Hedge({ attempts: 1 })]))).toBeUndefined();
  });
});
