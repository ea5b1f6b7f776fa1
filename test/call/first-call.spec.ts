import { describe, expect, it, jest } from '@jest/globals';
import { CircuitBreaker, Retry, Signal } from 'nestjs-breakwater';
import { outage } from '../pipeline/services.js';
import { startApp } from '../support/app.js';
import { Caller, Dependency, emits, fails, STREAM_KINDS, succeeds, type Kind } from '../support/dependency.js';
import { advance, useFakeTime } from '../support/time.js';

/** A method that does not declare that it returns `kind`. */
async function undeclared(kind: Kind) {
  const dependency = new Dependency();
  class Client {
    @CircuitBreaker()
    @Retry({ attempts: 2, backoff: 100 })
    run(@Signal() signal?: AbortSignal): any {
      return dependency.serve(undefined, signal!).as(kind);
    }
  }
  const app = await startApp([Client]);
  useFakeTime();
  return { ...app, dependency, client: app.get(Client) };
}

/** Its first attempt throws, so the call is answered in a backoff, before the kind has shown. */
async function inBackoff(kind: Kind) {
  const app = await undeclared(kind);
  app.dependency.does(() => {
    throw outage;
  }, emits('first'));
  return { ...app, answer: app.client.run() };
}

describe('the first call of a method that does not declare its kind', () => {
  it.each(STREAM_KINDS)('runs the method once for each attempt of an %s', async (kind) => {
    const { client, dependency, eventsOf } = await undeclared(kind);
    dependency.does(fails(), succeeds());
    const caller = new Caller(kind, client.run());
    await advance(100);
    expect([caller.result, dependency.attempts.length, eventsOf('retry').length]).toEqual([['ok'], 2, 1]);
  });

  it("aborts the method's signal if the caller aborts before the method has returned", async () => {
    const { client, dependency } = await undeclared('promise');
    const controller = new AbortController();
    dependency.does(() => controller.abort('enough'));
    await expect(client.run(controller.signal)).rejects.toBe('enough');
    expect(dependency.latest.signal.reason).toBe('enough');
  });
});

describe('an answer that is given before the kind has shown', () => {
  it('has the catch and finally of a promise', async () => {
    const { answer, dependency } = await inBackoff('promise');
    const cleanUp = jest.fn();
    await advance(100);
    dependency.latest.fail(outage);
    expect(await answer.catch((error: unknown) => ({ error }))).toEqual({ error: outage });
    await expect(answer.finally(cleanUp)).rejects.toBe(outage);
    expect(cleanUp).toHaveBeenCalledTimes(1);
  });

  it('resolves with undefined for a stream that ends empty', async () => {
    const { answer, dependency } = await inBackoff('observable');
    dependency.does((attempt) => attempt.end());
    await advance(100);
    expect(await answer).toBeUndefined();
  });

  it('stops its stream only when the last reader leaves, and that is a success', async () => {
    const { answer, dependency, registry } = await inBackoff('observable');
    const [first, second] = [new Caller('observable', answer), new Caller('observable', answer)];
    await advance(100);
    first.leave();
    dependency.latest.emit('second');
    expect([second.items, dependency.latest.closed]).toEqual([['first', 'second'], false]);
    second.leave();
    expect(dependency.latest.closed).toBe(true);
    expect(registry.list()[0]!.snapshot()).toMatchObject({ calls: 1, failures: 0 });
  });

  it('is not retried once its reader has left, and tells a later reader why', async () => {
    const { answer, dependency, eventsOf } = await inBackoff('observable');
    new Caller('observable', answer).leave();
    await advance(100);
    expect([dependency.attempts.length, eventsOf('ignored').length]).toEqual([1, 1]);
    expect(String(new Caller('observable', answer).error)).toBe('AbortError: The consumer left the stream');
  });

  it('goes on without a reader once it has shown to be a promise', async () => {
    const { answer, dependency } = await inBackoff('promise');
    const reader = new Caller('observable', answer);
    await advance(100);
    reader.leave();
    dependency.latest.succeed();
    expect(await answer).toBe('ok');
  });

  it('goes on without a reader once another call has shown that the method returns a promise', async () => {
    const { answer, client, dependency } = await inBackoff('promise');
    dependency.does(succeeds());
    await client.run();
    new Caller('observable', answer).leave();
    await advance(100);
    expect(await answer).toBe('ok');
  });
});
