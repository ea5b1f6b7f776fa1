import { describe, expect, it, jest } from '@jest/globals';
import { Hedge, ResilienceService, Retry, type PolicyOptions, type AsyncMethodDecorator } from 'nestjs-breakwater';
import { concat, defer, firstValueFrom, NEVER, type Observable } from 'rxjs';
import { discardResult, holdsBodyOf } from '../../lib/call/response-body.js';
import { markUnrepeatable } from '../../lib/call/unrepeatable.js';
import { serviceWith } from '../pipeline/services.js';
import { afterThisTest, startApp } from '../support/app.js';
import { Caller, fails, succeeds } from '../support/dependency.js';
import { protect } from '../support/protect.js';
import { advance, useFakeTime } from '../support/time.js';

const ADDRESS = 'https://stock.example/';

function marked<T>(outcome: T) {
  markUnrepeatable(outcome);
  return outcome;
}

const wrapped = (cause: unknown, times: number): unknown =>
  times === 0 ? cause : wrapped(new Error('wrapper', { cause }), times - 1);

function ownCause() {
  const error = new Error('down');
  return Object.assign(error, { cause: error });
}

describe('an outcome that a request has marked as unrepeatable', () => {
  it.each([
    ['a marked error', 1, () => fails(marked(new Error('down')))],
    ['an error with a marked cause', 1, () => fails(wrapped(marked(new Error('down')), 1))],
    ['a marked error in four wrappers', 1, () => fails(wrapped(marked(new Error('down')), 4))],
    ['a marked result that matches failOn', 1, () => succeeds(marked({}))],
    ['an error with an unmarked cause', 2, () => fails(wrapped(new Error('down'), 1))],
    ['an error that is its own cause', 2, () => fails(ownCause())],
  ])('gives a method that ends with %s %i attempts', async (_, expected, behaviour) => {
    const { callThat, attempts } = await protect('promise', [Retry({ attempts: 2, backoff: 1, failOn: () => true })]);
    const caller = await callThat(behaviour());
    await advance(10);
    expect([attempts.length, caller.status === 'pending']).toEqual([expected, false]);
  });

  it.each(['text', null, undefined])('may be the abort reason %p', (reason) => {
    expect(() => markUnrepeatable(reason)).not.toThrow();
  });
});

describe('a protected fetch', () => {
  async function start(status: number, policy: PolicyOptions, providers: any[] = []) {
    const transport = jest.spyOn(globalThis, 'fetch').mockImplementation(async () => new Response('body', { status }));
    afterThisTest(() => transport.mockRestore());
    const app = await startApp(providers, { policies: { stock: policy } });
    useFakeTime();
    return { ...app, transport, send: app.get(ResilienceService).fetch('stock') };
  }

  it.each([
    ['once by the built-in rules', undefined, 1],
    ['again if classify asks for it', () => ({ retry: true }), 2],
  ])('sends a request that gets a 501 %s', async (_, classify, expected) => {
    const { send, transport } = await start(501, { retry: { attempts: 2, backoff: 1, classify } });
    void send(ADDRESS);
    await advance(10);
    expect(transport).toHaveBeenCalledTimes(expected);
  });

  it.each<[string, () => AsyncMethodDecorator[]]>([
    ['a method', () => []],
    ['a hedged method', () => [Hedge({ after: 50 })]],
  ])('keeps %s from repeating a POST, whatever it throws', async (_, more) => {
    const Service = serviceWith([Retry({ attempts: 2, backoff: 1 }), ...more()]);
    const { send, transport, get } = await start(503, { timeout: 100 }, [Service]);
    const post = () => send(ADDRESS, { method: 'POST' }).then(() => Promise.reject(new Error('The SDK failed')));
    const caller = new Caller('promise', get(Service).call(post));
    await advance(10);
    expect([caller.status, transport.mock.calls.length]).toEqual(['failed', 1]);
  });

  class Feed {
    @Retry()
    read(send: typeof fetch): Observable<Response> {
      return concat(
        defer(() => send(ADDRESS)),
        NEVER,
      );
    }
  }

  it('keeps the body of a response that the consumer takes as it leaves', async () => {
    const { send, transport, get } = await start(200, { timeout: 100 }, [Feed]);
    await firstValueFrom(get(Feed).read(send));
    expect(transport.mock.calls[0]![1]!.signal!.aborted).toBe(false);
  });

  it('closes the body if the consumer leaves later', async () => {
    const { send, transport, get } = await start(200, { timeout: 100 }, [Feed]);
    const caller = new Caller('observable', get(Feed).read(send));
    await advance();
    caller.leave();
    expect(transport.mock.calls[0]![1]!.signal!.aborted).toBe(true);
  });
});

describe('the body of a replaced response', () => {
  const responseWith = (locked: boolean) => ({ bodyUsed: false, body: { locked, cancel: jest.fn(async () => {}) } });

  it('is cancelled, unless somebody reads it', () => {
    const [unread, read] = [responseWith(false), responseWith(true)];
    expect([discardResult(unread), discardResult(read)]).toEqual([true, false]);
    expect([unread, read].map(({ body }) => body.cancel.mock.calls.length)).toEqual([1, 0]);
  });

  it('is kept if the answer passes it on', () => {
    const response = responseWith(false);
    expect(holdsBodyOf(response, { stream: response.body })).toBe(true);
    expect(discardResult(response, response.body)).toBe(false);
    expect(response.body.cancel).not.toHaveBeenCalled();
  });

  it.each([null, { bodyUsed: false, body: null }])('does not exist in %j', (value) => {
    expect(discardResult(value)).toBe(false);
  });
});
