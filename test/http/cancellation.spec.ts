import { AsyncLocalStorage } from 'node:async_hooks';
import { getEventListeners, once } from 'node:events';
import { buffer, text } from 'node:stream/consumers';
import { describe, expect, it, jest } from '@jest/globals';
import Axios, { isCancel } from 'axios';
import { CallContext, CallTimeoutError, Timeout } from 'nestjs-breakwater';
import { firstValueFrom } from 'rxjs';
import { afterThisTest } from '../support/app.js';
import { sleep } from '../support/time.js';
import { errorOf, startClient, startMethod } from './client.js';
import { answers, drips, ok, stalls, stallsInBody, until, upstream } from './upstream.js';

const stream = { responseType: 'stream' } as const;

describe.each(['json', 'stream'] as const)('before the answer, with responseType %s', (responseType) => {
  it('closes the socket on an unsubscribe, and counts nothing', async () => {
    const server = await upstream(stalls);
    const { http, breaker } = await startClient({ baseURL: server.url, responseType });
    const subscription = http.get('/', { responseType }).subscribe();
    await server.received();
    subscription.unsubscribe();
    await server.closed();
    expect(breaker.snapshot().calls).toBe(0);
    expect(server.requests).toHaveLength(1);
  });

  it.each(['signal', 'cancelToken'] as const)("closes the socket on the request's %s", async (option) => {
    const server = await upstream(stalls);
    const { http } = await startClient({ baseURL: server.url });
    const [controller, source] = [new AbortController(), Axios.CancelToken.source()];
    const config = option === 'signal' ? { signal: controller.signal } : { cancelToken: source.token };
    const error = errorOf(firstValueFrom(http.get('/', { responseType, ...config })));
    await server.received();
    controller.abort();
    source.cancel();
    expect(isCancel(await error)).toBe(true);
    await server.closed();
  });

  it.each(['promise', 'observable'] as const)('closes the socket on @Timeout over a %s', async (kind) => {
    const server = await upstream(stalls);
    const { run } = await startMethod(
      { baseURL: server.url, responseType },
      [Timeout(400)],
      (http) => (kind === 'promise' ? sleep(1).then(() => firstValueFrom(http.get('/'))) : http.get('/')),
      kind,
    );
    await expect(kind === 'promise' ? run() : firstValueFrom(run())).rejects.toBeInstanceOf(CallTimeoutError);
    await server.received();
    await server.closed();
  });
});

describe('AsyncLocalStorage', () => {
  it.each([
    { context: false, used: false },
    { context: undefined, used: true },
  ])('under a protected method, with context $context, is used: $used', async ({ context, used }) => {
    const server = await upstream(ok);
    const get = (http) => firstValueFrom(http.get('/'));
    const { run } = await startMethod({ baseURL: server.url }, [Timeout('5s')], get, 'promise', { context });
    const enter = jest.spyOn(AsyncLocalStorage.prototype, 'run');
    afterThisTest(() => enter.mockRestore());
    expect((await run()).status).toBe(200);
    expect(enter.mock.calls.length > 0).toBe(used);
  });

  it("is used for a request by itself only if the adapter is the user's", async () => {
    const server = await upstream(ok);
    const usual = await startClient({ baseURL: server.url });
    const adapter = async (config) => ({ status: 200, data: own.get(CallContext).attempt, headers: {}, config }) as any;
    const own = await startClient({ adapter });
    const enter = jest.spyOn(AsyncLocalStorage.prototype, 'run');
    afterThisTest(() => enter.mockRestore());
    await usual.axios.get('/');
    expect(enter).not.toHaveBeenCalled();
    expect((await own.axios.get('/')).data).toBe(1);
  });
});

describe('a signal', () => {
  it('sends nothing when it is already aborted', async () => {
    const server = await upstream(ok);
    const { http } = await startClient({ baseURL: server.url });
    expect(isCancel(await errorOf(firstValueFrom(http.get('/', { signal: AbortSignal.abort() }))))).toBe(true);
    expect(server.sockets.size).toBe(0);
  });

  it('ends a backoff at once, and releases the body that waited', async () => {
    const server = await upstream(stallsInBody(503));
    const { axios, eventsOf } = await startClient({ baseURL: server.url, resilience: { retry: { backoff: '1m' } } });
    const controller = new AbortController();
    const error = errorOf(axios.get('/', { ...stream, signal: controller.signal }));
    await until(() => eventsOf('retry').length);
    controller.abort();
    expect(isCancel(await error)).toBe(true);
    await server.closed();
  });

  it('keeps no listener once its requests are over', async () => {
    const server = await upstream(ok, answers(404), ok);
    const { http, axios } = await startClient({ baseURL: server.url });
    const { signal } = new AbortController();
    await firstValueFrom(http.get('/', { signal }));
    await errorOf(firstValueFrom(http.get('/', { signal })));
    await text((await firstValueFrom(http.get('/', { ...stream, signal }))).data);
    await text((await axios.get('/', { ...stream, signal })).data);
    await until(() => getEventListeners(signal, 'abort').length === 0);
    expect(server.requests).toHaveLength(4);
  });
});

describe.each([
  ['a streamed body', stream],
  ['a streamed body under maxContentLength', { ...stream, maxContentLength: 1e8 }],
])('%s', (_what, config) => {
  it.each(['promise', 'observable'] as const)(
    'outlives firstValueFrom and a method that returns a %s',
    async (kind) => {
      const server = await upstream(stallsInBody());
      const { run } = await startMethod(
        { baseURL: server.url, ...config },
        [Timeout('1m')],
        (http) => (kind === 'promise' ? firstValueFrom(http.get('/')) : http.get('/')),
        kind,
      );
      const { data } = await (kind === 'promise' ? run() : firstValueFrom(run()));
      server.requests[0]!.response.end(', last');
      expect(await text(data)).toBe('first, last');
    },
  );

  it('is destroyed by the signal', async () => {
    const server = await upstream(stallsInBody());
    const { http } = await startClient({ baseURL: server.url });
    const controller = new AbortController();
    const { data } = await firstValueFrom(http.get('/', { ...config, signal: controller.signal }));
    const error = errorOf(text(data));
    controller.abort();
    expect(isCancel(await error)).toBe(true);
    await server.closed();
  });

  it('is destroyed when the method that reads it times out', async () => {
    const server = await upstream(drips);
    const { run } = await startMethod({ baseURL: server.url }, [Timeout(400)], async (http) =>
      text((await firstValueFrom(http.get('/', config))).data),
    );
    await expect(run()).rejects.toBeInstanceOf(CallTimeoutError);
    await server.received();
    await server.closed();
  });

  it.each([
    ['idle', stallsInBody()],
    ['total', drips],
  ])('fails on the %s timeout', async (phase, reply) => {
    const server = await upstream(reply);
    const { axios } = await startClient({ baseURL: server.url, resilience: { timeout: { [phase]: 400 } } });
    const reading = axios.get('/', config).then(({ data }) => text(data));
    await expect(reading).rejects.toMatchObject({ code: 'TIMEOUT', phase, timeoutMs: 400 });
    await server.closed();
  });

  it.each([10, 5_000_000])('is not idle while %i bytes wait for a slow reader', async (size) => {
    const server = await upstream((response) => response.end(Buffer.alloc(size)));
    const { axios } = await startClient({ baseURL: server.url, resilience: { timeout: { idle: 250 } } });
    const { data } = await axios.get('/', config);
    await sleep(400);
    expect((await buffer(data)).length).toBe(size);
  });

  it('is released when its attempt is discarded, and readable when it is the last', async () => {
    const server = await upstream(stallsInBody(503), stallsInBody(503), answers(503));
    const { axios } = await startClient({ baseURL: server.url });
    const { response } = await errorOf(axios.get('/', config));
    expect(await text(response.data)).toBe('{"status":503}');
    await until(() => server.requests.slice(0, 2).every((request) => request.response.destroyed));
  });
});

it('lets a streamed body drip for longer than the idle timeout', async () => {
  const server = await upstream(drips);
  const { axios } = await startClient({ baseURL: server.url, resilience: { timeout: { idle: 300 } } });
  const { data } = await axios.get('/', stream);
  data.resume();
  await sleep(450);
  await once(data, 'data');
  expect(data.destroyed).toBe(false);
  data.destroy();
});

it("releases a discarded body of the fetch adapter, which is not one of Node's streams", async () => {
  const server = await upstream(stallsInBody(503), answers(200, { Connection: 'close' }));
  const { axios } = await startClient({ baseURL: server.url, adapter: 'fetch' });
  expect(await text((await axios.get('/', stream)).data)).toBe('{"status":200}');
  await until(() => server.requests[0]!.response.destroyed);
  // fetch opens a spare connection for the one it lost.
  server.sockets.forEach((socket) => socket.destroy());
});
