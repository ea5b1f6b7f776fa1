import http from 'node:http';
import net from 'node:net';
import { pipeline } from 'node:stream';
import { describe, expect, it, jest } from '@jest/globals';
import { CallTimeoutError } from 'nestjs-breakwater';
import { afterThisTest } from '../support/app.js';
import { errorOf, startClient } from './client.js';
import { answers, listen, muteServer, ok, refusingUrl, secureAgent, secureUpstream, upstream } from './upstream.js';
import type { Reply } from './upstream.js';

const late =
  (ms: number): Reply =>
  (response) =>
    setTimeout(ok, ms, response);

describe('the connect timeout', () => {
  it.each([undefined, false] as const)(
    'holds for each of many requests, with context off and proxy %s',
    async (proxy) => {
      const server = await muteServer();
      const options = { baseURL: server.url, connectTimeout: 30, proxy, resilience: { retry: false } } as const;
      const { axios } = await startClient(options, { context: false });
      const errors = await Promise.all([1, 2, 3].map(() => errorOf(axios.get('/'))));
      expect(errors.map(({ phase }) => phase)).toEqual(['connect', 'connect', 'connect']);
    },
  );

  it.each([0, 5])('ends a TLS handshake that never finishes, and retries a POST (maxRedirects %i)', async (limit) => {
    const server = await muteServer();
    const { axios, eventsOf } = await startClient({ baseURL: server.url, connectTimeout: '30ms', maxRedirects: limit });
    const error = await errorOf(axios.post('/', {}));
    expect(error).toBeInstanceOf(CallTimeoutError);
    expect(error).toMatchObject({ phase: 'connect', timeoutMs: 30, policy: 'api' });
    expect(eventsOf('timeout').map(({ phase }) => phase)).toEqual(['connect', 'connect', 'connect']);
  });

  it('ends a lookup that never answers', async () => {
    const lookup = jest.fn();
    const { axios } = await startClient({ baseURL: 'http://inventory.test', proxy: false, connectTimeout: 20, lookup });
    await expect(axios.get('/')).rejects.toMatchObject({ phase: 'connect' });
    expect(lookup).toHaveBeenCalledTimes(3);
  });

  it('leaves it to the attempt timeout when it is off, which also retries a POST', async () => {
    const server = await muteServer();
    const { axios, eventsOf } = await startClient({ baseURL: server.url, connectTimeout: false, timeout: 50 });
    await expect(axios.post('/')).rejects.toMatchObject({ phase: 'attempt' });
    expect(eventsOf('retry')).toHaveLength(2);
  });

  it('holds for the target of a redirect over a reused socket, and the POST is not repeated', async () => {
    const server = await upstream(ok, answers(307, { Location: (await muteServer()).url }));
    const { axios } = await startClient({ baseURL: server.url, connectTimeout: 300 });
    await axios.get('/');
    await expect(axios.post('/')).rejects.toMatchObject({ phase: 'connect' });
    expect(server.requests).toHaveLength(2);
  });

  it.each([upstream, secureUpstream])('does not limit the wait for an answer (%#)', async (start) => {
    const server = await start(late(500));
    const { axios, events } = await startClient({
      baseURL: server.url,
      connectTimeout: 400,
      httpsAgent: secureAgent(),
    });
    await axios.get('/');
    expect(events).toMatchObject([{ type: 'success', attempts: 1 }]);
  });
});

describe("the user's agent", () => {
  it('makes and pools the connections', async () => {
    class CountingAgent extends http.Agent {
      #made = 0;
      get made() {
        return this.#made;
      }
      override createConnection(...args: Parameters<http.Agent['createConnection']>) {
        this.#made++;
        return super.createConnection(...args);
      }
    }
    const server = await upstream(answers(503), ok);
    const httpAgent = new CountingAgent({ keepAlive: true, maxSockets: 1 });
    afterThisTest(() => httpAgent.destroy());
    const { axios } = await startClient({ baseURL: server.url, httpAgent });
    const [response] = await Promise.all([axios.get('/'), axios.get('/'), axios.get('/')]);
    expect(httpAgent.made).toBe(1);
    expect(response.config.httpAgent).toBe(httpAgent);
  });

  it('is bypassed with proxy: false where it has a proxyEnv', async () => {
    const [server, proxy] = [await upstream(ok), await upstream(answers(502))];
    const httpAgent = new http.Agent({ proxyEnv: { HTTP_PROXY: proxy.url } } as http.AgentOptions);
    const { axios } = await startClient({ baseURL: server.url, httpAgent, proxy: false });
    expect((await axios.get('/')).status).toBe(200);
  });
});

describe('a proxy', () => {
  it('gets each attempt, addressed to the chosen host', async () => {
    const proxy = await upstream(answers(502), ok);
    const hosts = ['http://a.test', 'http://b.test'];
    const { axios } = await startClient({ hosts, proxy: { protocol: 'http', host: '127.0.0.1', port: proxy.port } });
    await axios.get('/stock');
    const seen = proxy.requests.map(({ url, headers }) => `${headers.host} ${url}`);
    expect(seen.sort()).toEqual(['a.test http://a.test/stock', 'b.test http://b.test/stock']);
  });

  it('does not get a POST again that went through its tunnel and was redirected', async () => {
    const server = await secureUpstream(answers(303, { Location: await refusingUrl() }));
    const tunnel = http.createServer().on('connect', (_request, socket) => {
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(socket, net.connect(server.port, '127.0.0.1'), socket, () => {});
    });
    const { port } = await listen(tunnel);
    // The proxy is gone by the time of the redirect, so the second connection is never made.
    const beforeRedirect = jest.fn(() => void tunnel.close());
    const proxy = { protocol: 'http', host: '127.0.0.1', port };
    const { axios, eventsOf } = await startClient({ baseURL: server.url, httpsAgent: secureAgent(), proxy });
    await expect(axios.post('/', {}, { beforeRedirect })).rejects.toMatchObject({ code: 'ECONNREFUSED' });
    expect(beforeRedirect).toHaveBeenCalledTimes(1);
    expect(eventsOf('retry')).toEqual([]);
  });
});
