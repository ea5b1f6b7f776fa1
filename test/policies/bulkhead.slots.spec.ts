import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it, jest } from '@jest/globals';
import { Bulkhead, BulkheadFullError, Hedge, ResilienceService, Timeout } from 'nestjs-breakwater';
import {
  after,
  Caller,
  emits,
  fails,
  hangs,
  KINDS,
  succeeds,
  type Behaviour,
  type Kind,
} from '../support/dependency.js';
import { protect, type Protected } from '../support/protect.js';
import { advance, sleep } from '../support/time.js';

/** How many more calls get a slot. They keep it. */
async function freeSlots(app: Protected) {
  const before = app.attempts.length;
  await app.repeat(3, hangs);
  return app.attempts.length - before;
}

const stream =
  (firstItemMs: number, endMs: number): Behaviour =>
  (attempt) => {
    after(firstItemMs, emits('first'))(attempt);
    after(endMs, succeeds('last'))(attempt);
  };

async function play(app: Protected, history: Behaviour[]) {
  for (const behaviour of history) {
    await app.callThat(behaviour);
    await advance(2000);
  }
}

const five = (behaviour: Behaviour) => Array<Behaviour>(5).fill(behaviour);

describe('options', () => {
  it('are ten slots by default, and the error says that they are taken', async () => {
    const app = await protect('promise', [Bulkhead('db')]);
    const callers = await app.repeat(11, hangs);
    expect(app.attempts).toHaveLength(10);
    expect(callers[10].error).toMatchObject({ message: expect.stringMatching(/bulkhead "db" is full$/) });
  });

  it('may have minConcurrent equal to maxConcurrent', async () => {
    const app = await protect('promise', [Bulkhead({ adaptive: true, minConcurrent: 2, maxConcurrent: 2 })]);
    expect(await freeSlots(app)).toBe(2);
  });
});

describe('the queue', () => {
  it('has no time limit by default, and a shutdown refuses the calls in it', async () => {
    const app = await protect('promise', [Bulkhead({ maxConcurrent: 1, maxQueue: 1 })]);
    const [running, waiting] = await app.repeat(2, hangs);
    expect(jest.getTimerCount()).toBe(0);
    await app.module.close();
    await advance();
    expect(running.status).toBe('pending');
    expect(waiting.error).toBeInstanceOf(BulkheadFullError);
  });

  it.each(KINDS)('refuses a call whose total timeout leaves too little time for the whole %s', async (kind) => {
    const app = await protect(kind, [
      Bulkhead({ name: 'db', maxConcurrent: 1, maxQueue: 1 }),
      Timeout({ total: 1000 }),
    ]);
    await play(app, five(stream(100, 900)));
    const [, waiting] = await app.repeat(2, after(200, fails()));
    await advance(200);
    expect(waiting.error).toMatchObject({
      message: expect.stringMatching(/bulkhead "db" had no free slot until too little time was left$/),
    });
  });
});

describe('a waiting call that inherits a deadline of 500 ms', () => {
  const start = (kind: Kind) =>
    protect(kind, [Bulkhead({ maxConcurrent: 1, maxQueue: 1, queueTimeout: 600 })], {
      context: true,
      policies: { outer: { timeout: { total: 500 } } },
    });

  async function turnOf(app: Protected, kind: Kind) {
    await app.callThat(hangs, succeeds());
    let waiting!: Caller;
    void app.get(ResilienceService).execute('outer', () => {
      waiting = new Caller(kind, app.client.run());
      return sleep(1);
    });
    app.dependency.latest.fail();
    await advance();
    return waiting.error instanceof BulkheadFullError ? 'refused' : waiting.status;
  }

  const slow = five(after(600, succeeds()));

  it.each<[string, string, Kind, Behaviour[]]>([
    ['done', 'long streams that began in time', 'observable', five(stream(499, 2000))],
    ['refused', 'streams that began too late', 'observable', five(stream(600, 700))],
    ['refused', 'slow answers', 'promise', slow],
    ['refused', 'slow answers and fast failures', 'promise', [...slow, ...five(fails())]],
    ['refused', 'slow failures', 'promise', [600, 610, 620, 630, 640].map((ms) => after(ms, fails()))],
  ])('is %s after %s', async (outcome, _, kind, history) => {
    const app = await start(kind);
    await play(app, history);
    expect(await turnOf(app, kind)).toBe(outcome);
  });

  it('is not refused because other calls timed out in the queue', async () => {
    const app = await start('promise');
    await play(app, [hangs, ...five(hangs)]);
    app.dependency.latest.fail();
    await advance();
    expect(await turnOf(app, 'promise')).toBe('done');
  });
});

describe('a nested call', () => {
  /** Starts a call that hangs. `nested` makes a call from inside it. */
  async function startParent(options: object) {
    const policies = { other: { bulkhead: { maxConcurrent: 1 } } };
    const app = await protect('observable', [Bulkhead(options)], { context: true, policies });
    let inside!: <T>(work: () => T) => T;
    await app.callThat(() => void (inside = AsyncLocalStorage.snapshot()), hangs);
    return { app, inside, nested: () => inside(() => app.call()), resilience: app.get(ResilienceService) };
  }

  it('gives the borrowed slot back to its parent, and not to the bulkhead', async () => {
    const { app, nested } = await startParent({ maxConcurrent: 1 });
    await nested();
    app.attempts[1].succeed();
    expect(await freeSlots(app)).toBe(0);
    app.attempts[0].succeed();
    expect(await freeSlots(app)).toBe(1);
  });

  it('does not borrow the slot of another bulkhead', async () => {
    const { inside, resilience } = await startParent({ maxConcurrent: 1 });
    void resilience.execute('other', () => new Promise(() => {}));
    await expect(inside(() => resilience.execute('other', () => 'ran'))).rejects.toBeInstanceOf(BulkheadFullError);
  });

  it('does not borrow from a call that has ended', async () => {
    const { app, inside, resilience } = await startParent({ maxConcurrent: 1 });
    let insideOther!: typeof inside;
    void inside(() =>
      resilience.execute('other', () => new Promise(() => (insideOther = AsyncLocalStorage.snapshot()))),
    );
    app.attempts[0].succeed();
    await app.call();
    expect((await insideOther(() => app.call())).error).toBeInstanceOf(BulkheadFullError);
  });

  it('is refused if the slot is lent and the queue is full', async () => {
    const { app, nested } = await startParent({ maxConcurrent: 1, maxQueue: 1 });
    await app.call();
    await nested();
    expect((await nested()).error).toBeInstanceOf(BulkheadFullError);
  });

  it("takes one slot if a free slot and its parent's slot come at the same time", async () => {
    const { app, nested } = await startParent({ maxConcurrent: 2, maxQueue: 1 });
    await app.call();
    await nested();
    await nested();
    app.attempts[1].succeed();
    app.attempts[2].succeed();
    await advance();
    app.attempts[3].succeed();
    app.attempts[0].succeed();
    expect(await freeSlots(app)).toBe(2);
  });
});

describe('work that ignores its cancellation', () => {
  it.each([
    [undefined, 10_000],
    [300, 300],
  ])('keeps its slot, with reclaimAfter %s, for %i ms', async (reclaimAfter, ms) => {
    const app = await protect('promise', [Bulkhead({ maxConcurrent: 1, reclaimAfter }), Timeout(100)]);
    await app.call();
    await advance(100 + ms - 1);
    expect(await freeSlots(app)).toBe(0);
    await advance(1);
    expect(await freeSlots(app)).toBe(1);
  });

  it('loses the slot of a hedge too, and frees nothing more when it ends', async () => {
    const app = await protect('promise', [
      Bulkhead({ maxConcurrent: 2, reclaimAfter: 300 }),
      Hedge({ after: 10, budget: false }),
    ]);
    const controller = new AbortController();
    await app.call(undefined, controller.signal);
    await advance(10);
    controller.abort();
    await advance(300);
    expect(await freeSlots(app)).toBe(2);
    app.attempts.slice(0, 2).forEach((attempt) => attempt.succeed());
    await advance();
    expect(await freeSlots(app)).toBe(0);
  });
});
