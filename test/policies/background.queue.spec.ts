import { beforeEach, describe, expect, it, jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { Background, Fallback } from 'nestjs-breakwater';
import { of } from 'rxjs';
import { WorkQueue } from '../../lib/policies/background/work-queue.js';
import { afterThisTest } from '../support/app.js';
import { fails } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';

/** Lets promises settle, without a turn of the event loop. */
async function settle() {
  for (let turns = 0; turns < 10; turns++) await Promise.resolve();
}

function queueWith(settings = {}) {
  const queue = new WorkQueue('Audit.write', { concurrency: 1, maxQueue: 10, drainTimeout: 1000, ...settings });
  /** Each job that has started, as the function that ends it. */
  const started: (() => void)[] = [];
  const abort = jest.fn();
  return {
    queue,
    started,
    abort,
    add(count: number) {
      for (let jobs = 0; jobs < count; jobs++) queue.add({ run: (done) => void started.push(done), abort });
    },
    async endLatest() {
      started.at(-1)!();
      await settle();
    },
  };
}

describe('the queue of background work', () => {
  beforeEach(useFakeTime);

  it.each<[string, (setup: ReturnType<typeof queueWith>) => unknown]>([
    ['from the start', () => {}],
    ['after a wait for an idle queue', ({ queue }) => queue.finish()],
    [
      'after a wait for earlier work',
      async ({ queue, add, endLatest }) => {
        add(1);
        void queue.finish();
        await advance();
        await endLatest();
      },
    ],
  ])('leaves a turn of the event loop between jobs %s', async (_, prepare) => {
    const setup = queueWith();
    await prepare(setup);
    setup.add(2);
    await advance();
    await setup.endLatest();
    expect(setup.queue.snapshot()).toMatchObject({ running: 0, queued: 1 });
    await advance();
    expect(setup.queue.snapshot()).toMatchObject({ running: 1, queued: 0 });
  });

  it.each([
    [99, 2],
    [100, 1],
  ])('skips that turn only for the time given: after %i of 100 ms, %i jobs have started', async (ms, count) => {
    const { queue, add, started, endLatest } = queueWith();
    add(2);
    void queue.finish(100);
    await advance(ms);
    await endLatest();
    expect(started).toHaveLength(count);
  });

  it('schedules nothing while no job can start', async () => {
    const { add, endLatest } = queueWith({ concurrency: 2 });
    add(2);
    await advance();
    await endLatest();
    expect(jest.getTimerCount()).toBe(0);
    add(1);
    await advance();
    add(1);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('takes new settings', () => {
    const { queue } = queueWith();
    queue.configure({ concurrency: 3, maxQueue: 4, drainTimeout: 0 });
    expect(queue.snapshot()).toMatchObject({ concurrency: 3, maxQueue: 4 });
  });

  it('does not hold up a shutdown if drainTimeout is 0', () => {
    const { queue, add } = queueWith({ drainTimeout: 0 });
    add(1);
    expect(queue.needsDraining).toBe(false);
  });

  it('gives a second drain only the time that the first one left', async () => {
    const { queue, add, endLatest } = queueWith();
    add(1);
    void queue.drain();
    await advance(600);
    await endLatest();
    await advance();
    add(1);
    void queue.drain();
    await advance(399);
    expect(queue.needsDraining).toBe(true);
    await advance(2);
    expect(queue.needsDraining).toBe(false);
  });

  it('counts the queued jobs as dropped when it closes, and tells the jobs why', async () => {
    const log = jest.spyOn(Logger.prototype, 'error').mockImplementation(() => {});
    afterThisTest(() => log.mockRestore());
    const { queue, add, abort } = queueWith();
    add(3);
    await advance();
    queue.close();
    expect(queue.snapshot()).toMatchObject({ queued: 0, dropped: 2 });
    expect(abort.mock.calls[0][0]).toMatchObject({ message: 'The application shut down' });
  });
});

it('says how to pass a signal that it cannot replace', async () => {
  class Options {
    signal = new AbortController().signal;
  }
  const app = await protect('promise', [Background({ drainTimeout: 0 })]);
  await app.call(new Options());
  expect(app.logs.texts('warn')).toEqual([
    expect.stringContaining(
      'Client.run got a signal inside an instance of a class, so its caller can still abort the background work. ' +
        'Pass the signal as an argument or in a plain object.',
    ),
  ]);
});

it('goes on to the next job after a fallback that returns an Observable', async () => {
  const app = await protect('promise', [Background({ concurrency: 1, drainTimeout: 0 }), Fallback(() => of(1, 2, 3))]);
  await app.repeat(2, fails());
  await advance(1);
  expect(app.attempts).toHaveLength(2);
});
