import { describe, expect, it, jest } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { trace } from '@opentelemetry/api';
import { Hedge, ResilienceEvents, ResilienceModule, Retry, Timeout } from 'nestjs-breakwater';
import { addSpanEvents } from '../../lib/otel/span-events.js';
import { prometheus } from '../metrics/exporters.js';
import { never, outage, serviceWith } from '../pipeline/services.js';
import { afterThisTest, compile } from '../support/app.js';
import { Caller, fails, hangs, succeeds } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';

describe('counters before the first call', () => {
  it.each([
    ['hedge_skips_total', 'a budget', Hedge({ name: 'crm' }), [{ reason: 'budget' }]],
    ['hedge_skips_total', 'no budget', Hedge({ name: 'crm', budget: false }), []],
    ['retry_budget_refusals_total', 'a budget', Retry({ name: 'crm' }), [{}]],
    ['retry_budget_refusals_total', 'no budget', Retry({ name: 'crm', budget: false }), []],
    ['timeouts_total', 'a total timeout', Timeout({ name: 'crm', total: 100 }), [{ phase: 'total' }]],
  ])('%s with %s has a zero only for what can happen', async (counter, _, decorator, series) => {
    const { module, scrape } = prometheus();
    await protect('promise', [decorator], {}, { imports: [module()] });
    expect((await scrape()).samples.filter(({ name }) => name === counter)).toEqual(
      series.map((labels) => ({ name: counter, labels: { name: 'crm', method: 'Client.run', ...labels }, value: 0 })),
    );
  });
});

describe('span events', () => {
  it.each([
    ['retry', Retry({ backoff: 10 }), [fails(), succeeds()], { attempt: 1, delay_ms: 10 }],
    ['timeout', Timeout(10), [hangs], { phase: 'attempt', timeout_ms: 10 }],
    ['hedge', Hedge({ after: 10 }), [hangs], { attempt: 2, delay_ms: 10 }],
    ['hedge_won', Hedge({ after: 10 }), [hangs, succeeds()], { attempt: 2 }],
    ['hedge_skipped', Hedge({ after: 10, budget: 0 }), [hangs], { reason: 'budget' }],
  ])('%s has its details', async (event, decorator, script, details) => {
    const app = await protect('promise', [decorator]);
    const addEvent = jest.fn();
    const active = jest.spyOn(trace, 'getActiveSpan').mockReturnValue({ isRecording: () => true, addEvent } as never);
    afterThisTest(() => active.mockRestore());
    addSpanEvents(app.get(ResilienceEvents));
    await app.callThat(...script);
    await advance(10);
    const attributes = Object.entries(details).map(([name, value]) => [`resilience.${name}`, value]);
    expect(addEvent).toHaveBeenCalledWith(
      `resilience.${event}`,
      expect.objectContaining(Object.fromEntries(attributes)),
    );
  });
});

describe('an application in which nothing listens to events', () => {
  const spent = { percent: 0, reserve: 0 };

  it.each([
    ['takes the answer of a hedge', Hedge({ after: 10 }), never, { result: ['ok'] }],
    ['times out', Timeout(10), never, { error: { code: 'TIMEOUT' } }],
    ['keeps to the retry budget', Retry({ budget: spent }), () => Promise.reject(outage), { error: outage }],
  ])('%s', async (_, decorator, first, expected) => {
    const Service = serviceWith([decorator]);
    const imports = [ResilienceModule.forRoot()];
    const module = await compile(Test.createTestingModule({ imports, providers: [Service] }));
    await module.init();
    useFakeTime();
    const work = jest.fn<() => unknown>(() => 'ok').mockImplementationOnce(first);
    const caller = new Caller('promise', module.get(Service).call(work));
    await advance(10);
    expect({ result: caller.result, error: caller.error }).toMatchObject(expected);
  });
});
