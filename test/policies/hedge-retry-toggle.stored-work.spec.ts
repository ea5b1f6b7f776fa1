import { expect, it } from '@jest/globals';
import { FeatureDisabledError, FeatureToggle, Hedge, Retry, Timeout } from 'nestjs-breakwater';
import { DurableMethod } from '../../lib/outbox/consumers/durable-method.js';
import { Runtime } from '../../lib/pipeline/runtime.js';
import { protect, type Protected } from '../support/protect.js';

const pipelineOf = (app: Protected) => app.get(Runtime).users.get('crm')![0];

it.each([
  ['Hedge', Hedge({ name: 'crm' }), ['Hedge', 'Hedge']],
  ['Retry', Retry({ name: 'crm' }), ['Retry', undefined]],
])('tells the outbox and sagas whether attempts repeat or overlap under @%s', async (_, decorator, expected) => {
  const { policies } = pipelineOf(await protect('promise', [decorator])).resolved!;
  expect([policies.with('repeats')?.decorator, policies.with('overlaps')?.decorator]).toEqual(expected);
});

it('takes the longer of two timeouts as the time that an attempt may hang', async () => {
  const app = await protect('promise', [Timeout({ name: 'crm', attempt: 100, total: 300 })]);
  expect(pipelineOf(app).resolved!.policies.timeLimit).toBe(300);
});

it('does not count stored work as done when a toggle skipped it', async () => {
  const decorators = [FeatureToggle('llm', { whenOff: 'skip' }), Retry({ name: 'crm' })];
  const app = await protect('promise', decorators, { toggles: { llm: false } });
  const method = new DurableMethod(pipelineOf(app), app.get(Runtime));
  const message = {};
  const run = method.begin(message);
  expect((await app.call(message)).result).toEqual([undefined]);
  expect(() => method.requireSuccess(undefined, run)).toThrow(FeatureDisabledError);
});
