import { describe, expect, it } from '@jest/globals';
import {
  CallContext,
  CallTimeoutError,
  CircuitBreaker,
  Fallback,
  Hedge,
  Retry,
  Signal,
  Timeout,
  UsePolicy,
  type CallInfo,
} from 'nestjs-breakwater';
import { executionStorage } from '../../lib/call/call-context.js';
import { recordCancellation } from '../../lib/call/cancellations.js';
import { errorOf, never } from '../pipeline/services.js';
import { startApp } from '../support/app.js';
import { Caller } from '../support/dependency.js';
import { httpError } from '../support/protect.js';
import { advance, sleep, useFakeTime } from '../support/time.js';

type Work = (signal: AbortSignal) => unknown;

class PassThrough {
  intercept(_: CallInfo, next: () => Promise<unknown>) {
    return next();
  }
}

class Service {
  @CircuitBreaker('outer')
  async outer(work: Work, @Signal() signal?: AbortSignal) {
    return work(signal!);
  }

  @CircuitBreaker({ name: 'strict', classify: () => 'failure' })
  async strict(work: () => unknown) {
    return work();
  }

  @Timeout(100)
  async timed(work: Work, @Signal() signal?: AbortSignal) {
    return work(signal!);
  }

  @Timeout(100)
  async timedWithoutSignal(work: () => unknown) {
    return work();
  }

  @CircuitBreaker('retried')
  @Retry({ attempts: 2, backoff: 0 })
  @Timeout(100)
  async retried(work: Work, @Signal() signal?: AbortSignal) {
    return work(signal!);
  }

  @CircuitBreaker({ name: 'inner', consecutiveFailures: 1 })
  async inner(work: Work, @Signal() signal?: AbortSignal) {
    return work(signal!);
  }

  @CircuitBreaker('plain')
  async plain(signal: AbortSignal) {
    return untilAborted(signal);
  }

  @Retry({ ignore: () => true })
  async ignoring(error: unknown) {
    throw error;
  }

  @Retry({ classify: () => ({ count: false, retry: false }) })
  async excusing(error: unknown) {
    throw error;
  }

  @Fallback({ value: 'spare' })
  @CircuitBreaker('covered')
  async covered(work: () => unknown) {
    return work();
  }

  @UsePolicy(PassThrough)
  @Hedge({ after: 50, budget: false })
  async hedged(work: () => unknown) {
    return work();
  }
}

const untilAborted = (signal: AbortSignal) =>
  new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
const rethrowLater = (error: unknown) => sleep(1).then(() => Promise.reject(error));

async function start(context = false) {
  const app = await startApp([Service, PassThrough], { context });
  useFakeTime();
  return {
    service: app.get(Service),
    context: app.get(CallContext),
    failuresOf: (name: string) => app.registry.get(name).snapshot().failures,
    outcomesOf: (name: string) => app.events.filter((event) => 'attempts' in event && event.name === name),
  };
}

describe('an error with a cause', () => {
  async function withOpenCircuit() {
    const app = await start();
    await errorOf(app.service.inner(() => Promise.reject(new Error('down'))));
    const wrapping = (wrap: (cause: unknown) => unknown) => () =>
      app.service.inner(never).catch((cause) => Promise.reject(wrap(cause)));
    return { ...app, wrapping };
  }
  const wrapped = (cause: unknown) => new Error('The SDK failed', { cause });

  it.each([
    ['refusal', 'wraps a refusal', wrapped],
    ['refusal', 'wraps a refusal twice', (cause: unknown) => wrapped(wrapped(cause))],
    ['ignored', 'wraps a refusal and has status 404', (cause: unknown) => Object.assign(httpError(404), { cause })],
  ])('has the outcome %s if it %s', async (type, _, wrap) => {
    const { service, wrapping, outcomesOf } = await withOpenCircuit();
    await errorOf(service.outer(wrapping(wrap)));
    expect(outcomesOf('outer')).toMatchObject([{ type }]);
  });

  it('is a failure if a rule of the method says so', async () => {
    const { service, wrapping, failuresOf } = await withOpenCircuit();
    await errorOf(service.strict(wrapping(wrapped)));
    expect(failuresOf('strict')).toBe(1);
  });

  it('is a failure if it wraps a timeout', async () => {
    const { service, failuresOf } = await start();
    void errorOf(service.outer(() => service.timed(never).catch((cause) => Promise.reject(wrapped(cause)))));
    await advance(100);
    expect(failuresOf('outer')).toBe(1);
  });

  it('reaches the caller if it is its own cause', async () => {
    const { service, failuresOf } = await start();
    const error = new Error('down');
    error.cause = error;
    expect(await errorOf(service.outer(() => Promise.reject(error)))).toBe(error);
    expect(failuresOf('outer')).toBe(1);
  });
});

describe('the verdict of a nested call', () => {
  it('is not kept for an error that is no object', async () => {
    const { service, failuresOf } = await start();
    expect(await errorOf(service.outer(() => service.ignoring('text')))).toBe('text');
    expect(failuresOf('outer')).toBe(1);
  });

  it('is not taken from an unrelated call that threw the same error', async () => {
    const { service, outcomesOf } = await start(true);
    const error = new Error('shared');
    void errorOf(service.outer(() => service.excusing(error).catch(rethrowLater)));
    await advance();
    await errorOf(service.ignoring(error));
    await advance(1);
    expect(outcomesOf('outer')).toMatchObject([{ type: 'failure' }]);
  });

  it.each([
    ['inner', false],
    ['inner', true],
    ['plain', false],
  ])('does not excuse the timeout of a method that called %s late, with context %s', async (name, context) => {
    const { service, failuresOf } = await start(context);
    const late: Work = async (signal) => {
      await sleep(95);
      return name === 'inner' ? service.inner(never, context ? undefined : signal) : service.plain(signal);
    };
    // An answer of 50 ms shows that 5 ms are too few.
    void service.inner(() => sleep(50));
    await advance(50);
    void errorOf(service.outer(() => service.timed(late).catch(rethrowLater)));
    await advance(101);
    expect([failuresOf('outer'), failuresOf(name)]).toEqual([1, 0]);
  });

  it('is a refusal if the time limit of its signal had passed before it began', async () => {
    const { service, outcomesOf } = await start();
    const expired = AbortSignal.abort(new DOMException('Too slow', 'TimeoutError'));
    await errorOf(service.outer(() => service.inner(never, expired)));
    expect(outcomesOf('outer')).toMatchObject([{ type: 'refusal' }]);
  });
});

describe('work that was cancelled for another caller', () => {
  const asAxios = (signal: AbortSignal) => Object.assign(new Error('canceled'), { config: { signal } });

  it.each([
    ['the reason', (signal: AbortSignal) => signal.reason],
    ['an error of axios', asAxios],
  ])('is not counted but gets a fallback, when it fails with %s', async (_, errorFor) => {
    const { service, failuresOf } = await start();
    const controller = new AbortController();
    let shared: Promise<unknown>;
    const share: Work = (signal) => (shared = untilAborted(signal).catch(() => Promise.reject(errorFor(signal))));
    void errorOf(service.outer(share, controller.signal));
    const other = service.covered(() => shared);
    controller.abort(new Error('The user left'));
    expect([await other, failuresOf('covered')]).toEqual(['spare', 0]);
  });

  it('is not counted when it fails with the reason of an incoming request', async () => {
    const { service, failuresOf } = await start();
    const reason = new Error('The client left');
    recordCancellation(reason);
    await errorOf(service.outer(() => Promise.reject(reason)));
    expect(failuresOf('outer')).toBe(0);
  });

  it.each([true, false])("is not the call's own earlier attempt, with context %s", async (context) => {
    const { service, failuresOf } = await start(context);
    let shared: Promise<unknown> | undefined;
    void errorOf(service.retried((signal) => (shared ??= untilAborted(signal))));
    await advance(110);
    expect(failuresOf('retried')).toBe(1);
  });
});

describe('CallContext', () => {
  it('gives one signal to an attempt, and no time after its timeout or end', async () => {
    const { service, context } = await start(true);
    const seen: unknown[] = [];
    const work = async () => {
      await sleep(150);
      seen.push(context.signal!.reason, context.signal === context.signal, context.remainingMs);
      void sleep(10).then(() => seen.push(context.remainingMs));
    };
    void errorOf(service.timedWithoutSignal(work));
    await advance(160);
    expect(seen).toEqual([expect.any(CallTimeoutError), true, 0, undefined]);
  });

  it('has no time left once the caller has aborted', async () => {
    const { service, context } = await start(true);
    const controller = new AbortController();
    let remainingMs: number | undefined;
    void errorOf(service.timed(() => sleep(10).then(() => (remainingMs = context.remainingMs)), controller.signal));
    controller.abort();
    await advance(10);
    expect(remainingMs).toBe(0);
  });

  it('refuses a call from work that has timed out', async () => {
    const { service } = await start(true);
    let nested: Caller | undefined;
    const timedOut = errorOf(
      service.timed(() => sleep(150).then(() => (nested = new Caller('promise', service.inner(never))))),
    );
    await advance(150);
    expect(nested!.error).toBe(await timedOut);
  });

  it('passes the deadline of an incoming request on', async () => {
    const { service, context } = await start(true);
    const { signal } = new AbortController();
    const deadline = performance.now() + 70;
    const request = { signal, signalForNestedCalls: signal, deadline, settled: false, handingOver: false };
    expect(await executionStorage.run(request, () => service.outer(() => context.remainingMs))).toBe(70);
  });
});

it('a call below a custom policy is hedged', async () => {
  const { service } = await start();
  const answers = [never(), 'second'];
  const caller = new Caller(
    'promise',
    service.hedged(() => answers.shift()),
  );
  await advance(50);
  expect(caller.result).toEqual(['second']);
});

describe('the policies of a class', () => {
  @Retry({ attempts: 2, backoff: 0 })
  class Base {
    async run(work: () => unknown) {
      return work();
    }
  }
  class Orders extends Base {}
  class Stock extends Base {}

  it.each([
    ['apply once to a call through this', false, [Orders, Orders], 2],
    ['apply to a call from another instance', true, [Orders, Stock], 4],
    ['apply once to a call that comes back through another instance', true, [Orders, Stock, Orders], 4],
  ])('%s', async (_, context, path, expected) => {
    const { get } = await startApp([Orders, Stock], { context });
    useFakeTime();
    let runs = 0;
    const step = (depth: number): Promise<unknown> =>
      path[depth] ? get(path[depth]).run(() => step(depth + 1)) : Promise.reject(new Error(`run ${++runs}`));
    void errorOf(step(0));
    await advance(20);
    expect(runs).toBe(expected);
  });

  it('do not turn on the cancellation of nested calls', async () => {
    @Timeout(100)
    class Timed {
      async run(work: () => unknown) {
        return work();
      }
    }
    const { get } = await startApp([Timed, Service, PassThrough]);
    useFakeTime();
    let nested: AbortSignal | undefined;
    void errorOf(get(Timed).run(() => get(Service).inner((signal) => ((nested = signal), never()))));
    await advance(100);
    expect(nested!.aborted).toBe(false);
  });
});
