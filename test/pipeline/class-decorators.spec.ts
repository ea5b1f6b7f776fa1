import { describe, expect, it } from '@jest/globals';
import { applyDecorators, Injectable, SetMetadata } from '@nestjs/common';
import {
  Background,
  Bulkhead,
  BulkheadFullError,
  CallTimeoutError,
  CircuitBreaker,
  Fallback,
  Resilient,
  Retry,
  Returns,
  Signal,
  Timeout,
  Unprotected,
} from 'nestjs-breakwater';
import { lastValueFrom, Observable, of, throwError } from 'rxjs';
import { startApp, type RootOptions } from '../support/app.js';
import { Caller } from '../support/dependency.js';
import { advance, sleep, useFakeTime } from '../support/time.js';

const THRICE = { attempts: 3, backoff: 0, budget: false } as const;

class Counting {
  runs = 0;

  fail(): never {
    throw new Error(`run ${++this.runs}`);
  }

  /** How often `call` made the dependency fail. */
  runsOf(call: () => unknown) {
    this.runs = 0;
    return Promise.resolve()
      .then(call)
      .catch(() => {})
      .then(() => this.runs);
  }
}

async function start<T>(type: new () => T, options?: RootOptions) {
  const app = await startApp([type], options);
  return {
    ...app,
    api: app.get(type),
    breakers: () =>
      app.registry
        .list()
        .map(({ name }) => name)
        .sort(),
  };
}

it('covers async methods and generators, inherited ones too, and nothing else', async () => {
  class Base extends Counting {
    async inherited(@Signal() signal?: AbortSignal) {
      if (signal) this.fail();
    }
  }

  @Injectable()
  @Retry(THRICE)
  class Api extends Base {
    async promise() {
      this.fail();
    }
    async *generator() {
      this.fail();
    }
    plain() {
      this.fail();
    }
    get field() {
      return this.fail();
    }
    @Returns('observable')
    observable() {
      return throwError(() => this.fail());
    }
    @Unprotected()
    async optedOut() {
      this.fail();
    }
    @Unprotected()
    @Retry({ ...THRICE, attempts: 2 })
    async onlyItsOwn() {
      this.fail();
    }
    async onApplicationShutdown(failing?: unknown) {
      if (failing === true) this.fail();
    }
  }
  const { api } = await start(Api);
  const calls = {
    promise: () => api.promise(),
    generator: () => api.generator().next(),
    inherited: () => api.inherited(),
    observable: () => lastValueFrom(api.observable()),
    plain: () => api.plain(),
    optedOut: () => api.optedOut(),
    onlyItsOwn: () => api.onlyItsOwn(),
    hook: () => api.onApplicationShutdown(true),
  };
  const runs: Record<string, number> = {};
  for (const [name, call] of Object.entries(calls)) runs[name] = await api.runsOf(call);
  expect(runs).toEqual({
    promise: 3,
    generator: 3,
    inherited: 3,
    observable: 3,
    plain: 1,
    optedOut: 1,
    onlyItsOwn: 2,
    hook: 1,
  });
  await expect(new Base().inherited()).resolves.toBeUndefined();
});

it('warns once of the methods that are declared to return a stream and are not covered', async () => {
  @Retry()
  class Api {
    async covered() {}
    @SetMetadata('role', 'any')
    feed(): Observable<number> {
      return of(1);
    }
    watch(@Signal() signal?: AbortSignal): Observable<unknown> {
      return of(signal);
    }
    @Returns('observable')
    included(): Observable<number> {
      return of(1);
    }
    @Unprotected()
    optedOut(): Observable<number> {
      return of(1);
    }
    @SetMetadata('role', 'any')
    label(): string {
      return 'api';
    }
  }
  class Child extends Api {}
  const { logs } = await startApp([Api, Child]);
  expect(logs.texts('warn')).toEqual([
    expect.stringMatching(/on Api do not cover feed, watch\b.*@Returns.*@Unprotected/),
  ]);
});

describe('names', () => {
  it("share the class's name, and its entry in policies", async () => {
    @applyDecorators(CircuitBreaker(), Retry())
    class Api extends Counting {
      async a() {
        this.fail();
      }
      async b() {
        this.fail();
      }
    }
    const policies = { Api: { circuitBreaker: { consecutiveFailures: 2 }, retry: { attempts: 1 } } };
    const { api, registry, breakers } = await start(Api, { policies });
    expect([await api.runsOf(() => api.a()), await api.runsOf(() => api.b())]).toEqual([1, 1]);
    expect([breakers(), registry.get('Api').state]).toEqual([['Api'], 'open']);
  });

  it("let a method's own decorator win, with its own state only if it configures one", async () => {
    @CircuitBreaker({ name: 'api', consecutiveFailures: 50 })
    @Retry(THRICE)
    class Api extends Counting {
      @Retry({ attempts: 2, backoff: 0 })
      async twice() {
        this.fail();
      }
      @CircuitBreaker({ consecutiveFailures: 1 })
      async strict() {
        this.fail();
      }
      @CircuitBreaker({ ignore: RangeError })
      async shared() {
        this.fail();
      }
    }
    const { api, registry, breakers } = await start(Api);
    expect([await api.runsOf(() => api.twice()), await api.runsOf(() => api.strict())]).toEqual([2, 3]);
    await api.runsOf(() => api.shared());
    expect(breakers()).toEqual(['Api.strict', 'api']);
    expect([registry.get('api').snapshot().failures, registry.get('Api.strict').state]).toEqual([2, 'open']);
  });

  it("keep the class's bulkhead for a method that names its own breaker", async () => {
    @Bulkhead({ maxConcurrent: 1 })
    class Api {
      async hang() {
        await new Promise(() => {});
      }
      @CircuitBreaker('other')
      async other() {}
    }
    const { api } = await start(Api);
    void api.hang();
    await expect(api.other()).rejects.toBeInstanceOf(BulkheadFullError);
  });

  it('work with @Resilient, and a subclass replaces the decorator of its base', async () => {
    @Resilient('api')
    @Timeout(100)
    class Base extends Counting {
      async get() {
        await sleep(50);
        this.fail();
      }
    }
    @Timeout(10)
    class Api extends Base {}
    const { api, breakers } = await start(Api, { policies: { api: { circuitBreaker: true } } });
    useFakeTime();
    const caller = new Caller('promise', api.get());
    await advance(10);
    expect([caller.error, breakers()]).toEqual([expect.any(CallTimeoutError), ['api']]);
  });
});

describe.each([false, true])('a call through this, with context %s', (context) => {
  @Bulkhead({ maxConcurrent: 1 })
  @CircuitBreaker({ consecutiveFailures: 2 })
  @Retry(THRICE)
  class Api extends Counting {
    async run(work: (api: Api) => unknown): Promise<any> {
      await Promise.resolve();
      return work(this);
    }
    async *stream(work: (api: Api) => unknown) {
      yield await work(this);
    }
    @Retry({ attempts: 2, backoff: 0 })
    @Timeout(20)
    async tuned(work: (api: Api) => unknown) {
      return work(this);
    }
    @Fallback('spare')
    async covered() {
      this.fail();
    }
    async spare() {
      return 'spare';
    }
    @Background()
    @Bulkhead('side-work')
    async later() {
      this.fail();
    }
  }
  const fail = (api: Api) => api.fail();

  it.each([
    ['a method', (api: Api) => api.run(() => api.run(() => api.run(fail)))],
    ['a generator', (api: Api) => api.stream(() => api.stream(fail).next()).next()],
    ['a method with retry options of its own', (api: Api) => api.run(() => api.tuned(fail))],
  ])('to %s takes no second slot, multiplies no retry and is one outcome', async (_, call) => {
    const { api, registry, eventsOf } = await start(Api, { context });
    expect(await api.runsOf(() => call(api))).toBe(3);
    expect([registry.get('Api').snapshot().calls, eventsOf('failure').length]).toEqual([1, 1]);
  });

  it('keeps its own timeout', async () => {
    const { api } = await start(Api, { context });
    useFakeTime();
    const caller = new Caller(
      'promise',
      api.run(() => api.tuned(() => sleep(30)).catch((error) => error)),
    );
    await advance(20);
    expect(caller.items).toEqual([expect.any(CallTimeoutError)]);
  });

  it('lets a fallback method answer while the circuit is open', async () => {
    const { api, registry } = await start(Api, { context });
    registry.get('Api').setMode('forced-open');
    expect(await api.covered()).toBe('spare');
  });

  it('does not let another caller past the bulkhead', async () => {
    const { api } = await start(Api, { context });
    useFakeTime();
    const first = api.run(() => api.run(() => sleep(10)));
    await advance();
    await expect(api.run(() => {})).rejects.toBeInstanceOf(BulkheadFullError);
    await advance(10);
    await first;
  });

  it('is protected in full if it starts after the outer call has ended', async () => {
    const { api } = await start(Api, { context });
    const stream = await api.run(() => api.stream(fail));
    expect(await api.runsOf(() => stream.next())).toBe(3);

    const { late } = await api.run(() => ({ late: sleep(5).then(() => api.runsOf(() => api.run(fail))) }));
    expect(await late).toBe(3);
  });

  it('is protected in full if it runs in the background', async () => {
    const { api } = await start(Api, { context });
    useFakeTime();
    const outer = api.run(() => api.later().then(() => sleep(5)));
    await advance(10);
    await outer;
    expect(api.runs).toBe(3);
  });
});

describe('mistakes', () => {
  it.each([
    [
      Retry(),
      class Api {
        get() {}
      },
      /@Retry on Api: only a method that is async .* the class has none/,
    ],
    [
      Background(),
      class Api {
        async get() {}
      },
      /@Background on Api: it does not work on a class/,
    ],
    [
      Returns('promise'),
      class Api {
        async get() {}
      },
      /@Returns on Api: it does not work on a class/,
    ],
    [Unprotected(), class Api {}, /belongs on a method/],
  ])('are refused at once (%#)', (decorator: any, type, problem) => expect(() => decorator(type)).toThrow(problem));

  it('in options name the class', async () => {
    @Retry({ attempts: 0 })
    class Api {
      async get() {}
    }
    await expect(start(Api)).rejects.toThrow(/^@Retry on Api: attempts is 0/);
  });
});
