import { describe, expect, it } from '@jest/globals';
import { Fallback, FeatureDisabledError, FeatureToggle } from 'nestjs-breakwater';
import { Classifier } from '../../lib/call/classifier.js';
import { DurableRun } from '../../lib/call/durable-run.js';
import { Runtime } from '../../lib/pipeline/runtime.js';
import { outage } from '../pipeline/services.js';
import { startApp } from '../support/app.js';
import { httpError } from '../support/protect.js';

/** Makes the methods durable as the outbox does, without a database. */
async function start() {
  class Handlers {
    @Fallback({ value: 'spare' })
    async fails(_message: object) {
      throw outage;
    }

    @Fallback({ value: 'spare' })
    async delegates(message: object) {
      return this.fails(message);
    }

    @Fallback({ value: 'spare' })
    unknownKind(_message: object): any {
      return Promise.reject(outage);
    }

    @FeatureToggle('mail', { whenOff: 'skip' })
    async skipped(_message: object) {}
  }
  const app = await startApp([Handlers], { toggles: { mail: false } });
  const runtime = app.get(Runtime);
  const pipelines = [...runtime.users.values()].flat();
  pipelines.forEach((pipeline) => runtime.makeDurable(pipeline));

  return async (method: keyof Handlers, { markedBy = 'argument' } = {}) => {
    const pipeline = pipelines.find(({ config }) => config.method === `Handlers.${method}`)!;
    const message = {};
    const run = new DurableRun(pipeline, markedBy === 'argument' ? message : pipeline);
    const result: unknown = await app.get(Handlers)[method](message);
    return { result, error: run.failure?.error, skippedBy: run.skippedBy };
  };
}

describe('a call whose result is stored', () => {
  it.each([
    ['fails', 'argument'],
    ['fails', 'operation'],
    ['unknownKind', 'argument'],
  ] as const)('learns the failure that a fallback of %s hides, by its %s', async (method, markedBy) => {
    const deliver = await start();
    expect(await deliver(method, { markedBy })).toEqual({ result: 'spare', error: outage });
  });

  it('does not learn the failure of another method that gets the same argument', async () => {
    const deliver = await start();
    expect(await deliver('delegates')).toEqual({ result: 'spare' });
  });

  it('learns that a toggle has skipped it', async () => {
    const deliver = await start();
    expect(await deliver('skipped')).toEqual({ skippedBy: expect.any(FeatureDisabledError) });
  });

  it.each([
    ['a 404', true, httpError(404)],
    ['a 503', false, httpError(503)],
    ["gRPC's CANCELLED", false, Object.assign(new Error('1 CANCELLED'), { code: 1, details: '', metadata: {} })],
  ])('takes %s for a final answer: %s', (_, expected, error) => {
    expect(new Classifier('Handlers.run', []).isRejection(error)).toBe(expected);
  });
});
