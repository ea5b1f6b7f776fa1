import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { CircuitBreaker, CircuitBreakerRegistry, ResilienceModule, Signal, Timeout } from 'nestjs-breakwater';
import { compile } from '../support/app.js';
import { after, Caller, Dependency, emits, fails, hangs, succeeds, type Behaviour } from '../support/dependency.js';
import { httpError, protect, type Protected } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';

type App = Pick<Protected, 'breaker' | 'call' | 'dependency'>;

const timedOut = () => new DOMException('The caller gave up', 'TimeoutError');

/** Makes a call whose caller gives up after `ms`, and says whether the breaker counted a failure. */
async function isBlamedAfter(app: App, ms: number, behaviour = hangs, reason: unknown = timedOut()) {
  const before = app.breaker.snapshot().failures;
  const caller = new AbortController();
  app.dependency.does(behaviour);
  await app.call(undefined, caller.signal);
  await advance(ms);
  caller.abort(reason);
  await advance();
  return app.breaker.snapshot().failures > before;
}

async function takes500ms(app: App, ending: Behaviour) {
  app.dependency.does(after(500, ending));
  await app.call();
  await advance(500);
}

describe.each(['promise', 'observable'] as const)("a caller's timeout of a method that returns a %s", (kind) => {
  const start = () => protect(kind, [CircuitBreaker('api'), Timeout('5s')]);

  it('does not count if it is shorter than the first answer took', async () => {
    const app = await start();
    await takes500ms(app, succeeds());
    expect(await isBlamedAfter(app, 100)).toBe(false);
  });

  it.each<[string, number, string, Behaviour, boolean]>([
    ['does not count', 500, 'a success', succeeds(), false],
    ['counts', 501, 'a success', succeeds(), true],
    ['does not count', 500, 'a 404', fails(httpError(404)), false],
    ['counts', 100, 'a failure, which is no answer,', fails(), true],
  ])('%s after %d ms, if %s took 500 ms', async (_, ms, __, ending, counts) => {
    const app = await start();
    await takes500ms(app, fails());
    await takes500ms(app, ending);
    expect(await isBlamedAfter(app, ms)).toBe(counts);
  });

  it('counts after a cancelled call, which is no answer', async () => {
    const app = await start();
    expect(await isBlamedAfter(app, 500, hangs, new Error('no longer needed'))).toBe(false);
    expect(await isBlamedAfter(app, 100)).toBe(true);
  });

  it('makes a breaker without @Timeout measure the answers to all later callers', async () => {
    const app = await protect(kind, [CircuitBreaker('api')]);
    expect(await isBlamedAfter(app, 100)).toBe(true);
    await takes500ms(app, succeeds());
    expect(await isBlamedAfter(app, 100)).toBe(false);
  });
});

it("does not count a caller's timeout once the stream has begun", async () => {
  const app = await protect('observable', [CircuitBreaker('api')]);
  expect(await isBlamedAfter(app, 100, emits(1))).toBe(false);
});

describe('with no listener for events, so that only the breaker reads the clock,', () => {
  async function start() {
    const dependency = new Dependency();

    @Injectable()
    class Client {
      @CircuitBreaker('api')
      async run(@Signal() signal?: AbortSignal): Promise<unknown> {
        return dependency.serve(undefined, signal!).as('promise');
      }
    }
    const builder = Test.createTestingModule({ imports: [ResilienceModule.forRoot()], providers: [Client] });
    const module = await (await compile(builder)).init();
    useFakeTime();

    async function call(_?: unknown, signal?: AbortSignal) {
      const caller = new Caller('promise', module.get(Client).run(signal));
      await advance();
      return caller;
    }
    return { dependency, call, breaker: module.get(CircuitBreakerRegistry).get('api') };
  }

  it('an answer is still measured', async () => {
    const app = await start();
    expect(await isBlamedAfter(app, 100)).toBe(true);
    await takes500ms(app, succeeds());
    expect(await isBlamedAfter(app, 100)).toBe(false);
  });

  it.each([
    ['a success', succeeds()],
    ['a 404', fails(httpError(404))],
  ])('%s that began before the measuring is not taken for a quick answer', async (_, ending) => {
    const app = await start();
    app.dependency.does(fails(), after(600, ending));
    await app.call();
    await app.call();
    expect(await isBlamedAfter(app, 600, after(500, succeeds()))).toBe(false);
    expect(await isBlamedAfter(app, 500)).toBe(false);
  });

  it('a circuit still opens', async () => {
    const app = await start();
    app.breaker.setMode('forced-open');
    expect((await app.call()).error).toMatchObject({ code: 'CIRCUIT_OPEN' });
  });
});
