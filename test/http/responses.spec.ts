import { execFileSync } from 'node:child_process';
import { getEventListeners } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { buffer, text } from 'node:stream/consumers';
import { describe, expect, it, jest } from '@jest/globals';
import { firstValueFrom } from 'rxjs';
import { afterThisTest } from '../support/app.js';
import { describeWith } from '../support/programs.js';
import { sleep } from '../support/time.js';
import { errorOf, startClient } from './client.js';
import { answers, listen, ok, stallsInBody, until, upstream } from './upstream.js';

describe('which answers are retried', () => {
  it.each<[number, Record<string, string>, number]>([
    ...[520, 521, 522, 523, 524, 529].map((status): [number, Record<string, string>, number] => [status, {}, 3]),
    [525, {}, 1],
    [409, { 'x-should-retry': 'true' }, 3],
    [501, { 'x-should-retry': 'true' }, 3],
    [503, { 'x-should-retry': 'false' }, 1],
    [503, { 'stripe-should-retry': 'false' }, 1],
  ])('%i with %j is sent %i times', async (status, headers, sent) => {
    const server = await upstream(answers(status, headers));
    await expect((await startClient({ baseURL: server.url })).axios.get('/')).rejects.toMatchObject({ status });
    expect(server.requests).toHaveLength(sent);
  });

  it.each([
    [409, 'failure', 3],
    [409, { retry: true }, 3],
    [501, { retry: true }, 3],
    [501, { count: true }, 1],
    [503, { retry: false }, 1],
  ] as const)('%i classified as %j is sent %i times, but a POST once', async (status, verdict, sent) => {
    const server = await upstream(answers(status, {}, { reason: 'locked' }));
    const classify = (error: any) => (error.response.data.reason === 'locked' ? verdict : undefined);
    const { axios } = await startClient({ baseURL: server.url, resilience: { classify } });
    await errorOf(axios.get('/'));
    await errorOf(axios.post('/'));
    expect(server.requests).toHaveLength(sent + 1);
  });
});

describeWith('openssl', 'an untrusted certificate', (openssl) => {
  it('is counted, and not retried', async () => {
    const args = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout -';
    const pem = execFileSync(openssl, args.split(' '), { stdio: 'pipe' });
    const { url } = await listen(https.createServer({ key: pem, cert: pem }), 'https');
    const resilience = { circuitBreaker: { consecutiveFailures: 1 } };
    const { axios, breaker, eventsOf } = await startClient({ baseURL: url, resilience });
    await expect(axios.get('/')).rejects.toMatchObject({ code: 'DEPTH_ZERO_SELF_SIGNED_CERT' });
    expect([breaker.state, eventsOf('retry')]).toEqual(['open', []]);
  });
});

describe('failOn', () => {
  it.each<[string, unknown, unknown, (response: any) => boolean]>([
    ['reads the parsed body', { busy: true }, { busy: false }, ({ data }) => data.busy],
    ['parses an object itself', { busy: true }, { busy: false }, ({ data }) => JSON.parse(data).busy],
    ['parses an array itself', ['busy'], ['free'], ({ data }) => JSON.parse(data)[0] === 'busy'],
    ['parses a string itself', 'busy', 'free', ({ data }) => JSON.parse(data) === 'busy'],
    ['parses null itself', null, 1, ({ data }) => JSON.parse(data) === null],
    ['searches the text', { busy: true }, { free: true }, ({ data }) => data.includes('"busy"')],
    ['tests a pattern', { busy: true }, { free: true }, ({ data }) => /busy/.test(data)],
  ])('%s', async (_what, bad, good, failOn) => {
    const server = await upstream(answers(200, {}, bad), answers(200, {}, good));
    const { axios, logs } = await startClient({ baseURL: server.url, resilience: { failOn } });
    const { data } = await axios.get('/');
    expect(data).toEqual(good);
    expect(Reflect.ownKeys(Object(data))).toEqual(Reflect.ownKeys(Object(good)));
    expect(logs.texts('error')).toEqual([]);
  });

  it("follows the request's responseType and transformResponse", async () => {
    const server = await upstream(ok);
    const seen: unknown[] = [];
    const failOn = ({ data }: any) => !seen.push(data);
    const { axios } = await startClient({ baseURL: server.url, resilience: { failOn } });
    await axios.get('/', { responseType: 'text' });
    const { data } = await axios.get('/', { transformResponse: (body) => body.length });
    expect([...seen, data]).toEqual(['{"status":200}', 14, 14]);
  });

  it('costs no second parse where nothing reads the body', async () => {
    const server = await upstream(ok);
    const transformResponse = jest.fn((body) => body);
    await (await startClient({ baseURL: server.url, transformResponse })).axios.get('/');
    expect(transformResponse).toHaveBeenCalledTimes(1);
  });
});

describe('the streamed body of an error', () => {
  const stream = { responseType: 'stream' } as const;
  const large = (response: http.ServerResponse) => response.writeHead(404).end(Buffer.alloc(5_000_000));

  it('frees its socket unread, and can still be read later', async () => {
    const server = await upstream(answers(404));
    const httpAgent = new http.Agent({ keepAlive: true });
    afterThisTest(() => httpAgent.destroy());
    const client = await startClient({ baseURL: server.url, httpAgent });
    const { signal } = new AbortController();
    const get = () => errorOf(firstValueFrom(client.http.get('/', { ...stream, signal })));
    const errors = await Promise.all(Array.from({ length: 50 }, get));
    await until(() => Object.keys(httpAgent.sockets).length + getEventListeners(signal, 'abort').length === 0);
    await sleep(1100);
    expect(await text(errors[0].response.data)).toBe('{"status":404}');
  });

  it.each([large, stallsInBody(404)])('is closed if it is long and nobody reads it (%#)', async (reply) => {
    const server = await upstream(reply);
    const { response } = await errorOf((await startClient({ baseURL: server.url })).axios.get('/', stream));
    await server.closed();
    await expect(text(response.data)).rejects.toThrow('was not read within 1000 ms');
  });

  it('stays open for a reader', async () => {
    const server = await upstream(stallsInBody(404));
    const { response } = await errorOf((await startClient({ baseURL: server.url })).axios.get('/', stream));
    const reading = buffer(response.data);
    await sleep(1100);
    server.requests[0]!.response.end(Buffer.alloc(1_000_000));
    expect((await reading).length).toBe(1_000_005);
  });
});

it("keeps the application out of an error that axios puts into a response's stream", async () => {
  const server = await upstream((response) => response.end('x'.repeat(1000)));
  const { axios } = await startClient({ baseURL: server.url });
  const { data } = await axios.get('/', { responseType: 'stream', maxContentLength: 10 });
  const error = await errorOf(data.toArray());
  expect(Object.keys(error.config.signal)).toEqual([]);
});

it("does not let a callback change the caller's response", async () => {
  const server = await upstream(ok);
  const failOn = (response) => !delete response.statusText;
  const { axios } = await startClient({ baseURL: server.url, resilience: { failOn } });
  expect((await axios.get('/')).statusText).toBe('OK');
});
