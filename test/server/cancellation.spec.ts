import { beforeEach, describe, expect, it } from '@jest/globals';
import http from 'node:http';
import { Readable } from 'node:stream';
import { setTimeout as abortableSleep } from 'node:timers/promises';
import { HttpService } from '@nestjs/axios';
import { All, Catch, Controller, Get, Injectable, Module, Post, Res, Sse, StreamableFile } from '@nestjs/common';
import { UseGuards, UseInterceptors, type MiddlewareConsumer } from '@nestjs/common';
import { Background, CallContext, ResilienceConfigError, Retry, Signal, StandardErrorFilter } from 'nestjs-breakwater';
import { ResilientHttpModule } from 'nestjs-breakwater/http';
import { CancelOnDisconnect, ClientDisconnectedError, RequestPriority } from 'nestjs-breakwater/server';
import { ResilientServerModule, type ResilientServerModuleOptions } from 'nestjs-breakwater/server';
import { finalize, NEVER, Observable, Subject, tap } from 'rxjs';
import { platforms } from '../e2e/http-app.js';
import { stalls, until, upstream } from '../http/upstream.js';
import { startApp } from '../support/app.js';
import { sleep } from '../support/time.js';
import { DEADLINE, startServer, stopClock } from './harness.js';

/** What the current test makes a route, a guard and a middleware do. */
let does: { route: (response?: any) => any; guard?: () => unknown; middleware?: () => unknown };
let intercepted: string[];

@Injectable()
class Work {
  readonly signals: AbortSignal[] = [];

  @Retry({ backoff: 0 })
  async hang(@Signal() signal?: AbortSignal) {
    this.signals.push(signal!);
    await new Promise(() => {});
  }

  @Retry()
  async quick() {
    return 'done';
  }

  @Background({ drainTimeout: 1 })
  async later() {
    await this.hang();
  }
}

@Controller()
@UseGuards({ canActivate: async () => (await does.guard?.(), true) })
@UseInterceptors({
  intercept: (_, next) => next.handle().pipe(tap({ error: () => intercepted.push('rolled back') })),
})
class Routes {
  @All('any')
  async any() {
    return does.route();
  }

  @Post('cancels')
  @CancelOnDisconnect(true)
  async cancels() {
    return does.route();
  }

  @Get('observable')
  observable(): Observable<unknown> {
    return does.route();
  }

  @All('res')
  res(@Res() response: any) {
    return does.route(response);
  }

  @Sse('events')
  events() {
    return does.route();
  }
}

@Controller('keeps')
@CancelOnDisconnect(false)
class KeepingRoutes {
  @Get()
  async keeps() {
    return does.route();
  }
}

@Module({})
class MiddlewareModule {
  configure(consumer: MiddlewareConsumer) {
    consumer
      .apply((_, __, next) => void Promise.resolve(does.middleware?.()).then(() => next(), next))
      .forRoutes('any');
  }
}

describe.each(platforms)('on %s', (platform) => {
  async function start(options: ResilientServerModuleOptions = {}, { imports = [], keeps = false, prepare }: any = {}) {
    const controllers = keeps ? [Routes, KeepingRoutes] : [Routes];
    const metadata = { controllers, providers: [Work], imports: [MiddlewareModule, ...imports] };
    const server = await startServer(options, metadata, { platform, prepare });
    const work = server.app.get(Work);
    does = { route: () => work.hang() };
    intercepted = [];

    /** Leaves once `ready`, and waits until the server has noticed. */
    async function leave(path: string, sent = {}, ready = () => work.signals.length > 0) {
      const closed = server.nextClose();
      const request = server.open(path, sent);
      await until(ready);
      request.leave();
      await closed;
    }
    return { ...server, work, leave };
  }

  describe('a disconnect', () => {
    it.each([
      [undefined, 'GET', '/any', true],
      [undefined, 'HEAD', '/any', true],
      [undefined, 'POST', '/any', false],
      [undefined, 'POST', '/cancels', true],
      [true, 'POST', '/any', true],
      [true, 'GET', '/keeps', false],
      [false, 'GET', '/any', false],
    ])('with cancelOnDisconnect %s, for %s %s, cancels: %s', async (cancelOnDisconnect, method, path, cancels) => {
      const { leave, work, logs, eventsOf } = await start({ cancelOnDisconnect }, { keeps: true });
      await leave(path, { method, body: method === 'POST' ? '{"a":1}' : undefined });

      expect(work.signals.map(({ reason }) => reason instanceof ClientDisconnectedError)).toEqual([cancels]);
      expect(eventsOf('request-cancelled')).toEqual(
        cancels ? [{ type: 'request-cancelled', name: `Routes.${path.slice(1)}`, reason: 'disconnect' }] : [],
      );
      expect(logs.texts('error')).toEqual([]);
    });

    it('is not seen in a POST whose body has been read', async () => {
      const { send, context } = await start({ cancelOnDisconnect: true });
      does.route = () => sleep(10).then(() => ({ aborted: context.signal!.aborted }));
      expect((await send('/any', { method: 'POST', body: '{"a":1}' })).body).toEqual({ aborted: false });
    });

    it('reaches no exception filter, but a real error does', async () => {
      const caught: unknown[] = [];
      @Catch()
      class Filter {
        catch = (error: unknown) => void caught.push(error);
      }
      const { leave, context, work } = await start({}, { prepare: (app) => app.useGlobalFilters(new Filter()) });
      let calls = 0;
      const bug = new TypeError('a bug');
      for (does.route of [
        () => (calls++, work.hang()),
        () => (calls++, abortableSleep(60_000, 0, { signal: context.signal })),
        () => (calls++, work.hang().catch(() => Promise.reject(bug))),
      ]) {
        calls = 0;
        await leave('/any', {}, () => calls > 0);
      }
      expect(caught).toEqual([bug]);
    });

    it("refuses the handler's later calls, but not those of a timer that outlives the handler", async () => {
      const { leave, work } = await start();
      const results: unknown[] = [];
      const call = () => work.quick().catch(({ code }) => code);
      does.route = async () => {
        await work.hang().catch(() => {});
        results.push(await call());
        setTimeout(async () => results.push(await call()), 5);
      };
      await leave('/any');
      await until(() => results.length === 2);
      expect(results).toEqual(['CLIENT_DISCONNECTED', 'done']);
    });

    it.each(['guard', 'middleware'] as const)('cancels a request of a %s, with no error logged', async (place) => {
      const dependency = await upstream(stalls);
      const { leave, app, logs, work } = await start(
        {},
        { imports: [ResilientHttpModule.register({ baseURL: dependency.url })] },
      );
      does[place] = () => app.get(HttpService).axiosRef.get('/');
      await leave('/any', {}, () => dependency.requests.length > 0);

      await dependency.closed();
      expect([work.signals, logs.texts('error')]).toEqual([[], []]);
    });

    it('cancels an event stream that answers a POST', async () => {
      const { leave, work } = await start();
      does.route = (response) => {
        (response.raw ?? response).writeHead(200, { 'Content-Type': 'text/event-stream' }).write(':\n\n');
        return work.hang();
      };
      await leave('/res', { method: 'POST' });
      expect(work.signals[0]!.aborted).toBe(true);
    });

    it('cancels the calls of an @Sse route', async () => {
      const { leave, work, logs } = await start();
      does.route = () => new Observable(() => void work.hang().catch(() => {}));
      await leave('/events');
      expect([work.signals[0]!.aborted, logs.texts('error')]).toEqual([true, []]);
    });

    it('leaves @Background and detached work alone', async () => {
      const { leave, work } = await start();
      does.route = () => Promise.all([work.hang(), CallContext.detach(() => work.hang()), work.later()]);
      await leave('/any', {}, () => work.signals.length === 3);
      expect(work.signals.map(({ aborted }) => aborted)).toEqual([true, false, false]);
    });
  });

  describe('a deadline', () => {
    beforeEach(() => void stopClock());

    it('is read from the headers', async () => {
      const { send, context } = await start({ timeout: '2h' });
      does.route = () => ({ seconds: Math.round(context.remainingMs! / 1000) });
      const unreadable = ['', 'soon', '-50000', '5e4', '50000.5', '0x50', '50,000', '50s', 'NaN', '5'.repeat(400)];
      const cases: [Record<string, string | string[]>, number][] = [
        [{}, 7200],
        [{ [DEADLINE]: '50000' }, 50],
        [{ [DEADLINE]: '999999999999999' }, 7200],
        [{ [DEADLINE]: ['90000', 'soon', '40000'] }, 40],
        [{ 'grpc-timeout': '1H' }, 3600],
        [{ 'grpc-timeout': '2M' }, 120],
        [{ 'grpc-timeout': '30S' }, 30],
        [{ 'grpc-timeout': '30000m' }, 30],
        [{ 'grpc-timeout': '30000000u' }, 30],
        [{ 'grpc-timeout': ['30s', '300000000u', '30'] }, 7200],
        [{ 'x-envoy-expected-rq-timeout-ms': '60000' }, 60],
        [{ 'x-envoy-expected-rq-timeout-ms': '0' }, 7200],
        [{ [DEADLINE]: '50000', 'grpc-timeout': '20S', 'x-envoy-expected-rq-timeout-ms': '60000' }, 20],
        ...unreadable.map((value): [Record<string, string>, number] => [{ [DEADLINE]: value }, 7200]),
      ];
      for (const [headers, seconds] of cases) {
        expect([headers, (await send('/any', { headers })).body]).toEqual([headers, { seconds }]);
      }
    });

    it.each([
      [{}, { [DEADLINE]: '20' }, 'deadline'],
      [{ timeout: 20 }, { [DEADLINE]: '60000' }, 'timeout'],
    ])('answers 504 and cancels, with %j and %j', async (options, headers, reason) => {
      const { send, work, logs, eventsOf } = await start(options);
      const { status, body } = await send('/any', { headers });

      expect([status, body.error]).toEqual([504, 'TIMEOUT']);
      expect(work.signals.map(({ aborted }) => aborted)).toEqual([true]);
      expect(eventsOf('request-cancelled')).toMatchObject([{ reason }]);
      expect(logs.texts('error')).toEqual([]);
    });

    it('of zero does not start the handler', async () => {
      const { send, work } = await start();
      expect((await send('/any', { headers: { [DEADLINE]: '0' } })).status).toBe(504);
      expect(work.signals).toEqual([]);
    });

    it('goes through the filters, and lets the interceptors and the log see how the handler ends', async () => {
      const filter = new StandardErrorFilter({ messages: { TIMEOUT: 'Too late' } });
      const { send, logs } = await start({ timeout: 20 }, { prepare: (app) => app.useGlobalFilters(filter) });
      let fail!: (error: Error) => void;
      does.route = () => new Promise((_, reject) => (fail = reject));
      expect((await send('/any')).body.message).toBe('Too late');

      fail(new Error('a bug'));
      await until(() => intercepted.length > 0);
      expect(logs.texts('error')).toEqual([expect.stringContaining('Routes.any failed after its deadline')]);
    });

    it('unsubscribes from an Observable, and closes a file that comes too late', async () => {
      const { send } = await start({ timeout: 20 });
      let unsubscribed = false;
      does.route = () => NEVER.pipe(finalize(() => (unsubscribed = true)));
      expect([(await send('/observable')).status, unsubscribed]).toEqual([504, true]);

      const file = Readable.from(['content']);
      let finish!: (result: unknown) => void;
      does.route = () => new Promise((resolve) => (finish = resolve));
      await send('/any');
      finish(new StreamableFile(file));
      await until(() => file.destroyed);
    });

    it.each(['guard', 'middleware'] as const)('answers while a %s hangs, and then skips the handler', async (place) => {
      const { send, work, logs } = await start({ timeout: 20 });
      let resume = () => {};
      does[place] = () => new Promise<void>((resolve) => (resume = resolve));
      expect(await send('/any')).toMatchObject({ status: 504, body: { error: 'TIMEOUT' } });

      resume();
      await sleep(5);
      expect([work.signals, logs.texts('error')]).toEqual([[], []]);
    });

    it('lets a route with @Res() answer too late without an error', async () => {
      const { send } = await start({ timeout: 20 });
      let late: any;
      // Fastify answers by itself when a handler returns without a reply.
      does.route = (response) => ((late = response), platform === 'Fastify' ? new Promise(() => {}) : undefined);
      expect((await send('/res')).status).toBe(504);
      expect(() => late.status(200).header('late', 'yes').send({ too: 'late' })).not.toThrow();
    });

    it('logs that it cut a request short, but not for each request', async () => {
      const { send, logs } = await start({ timeout: 200 });
      await Promise.all([send('/any', { method: 'POST' }), send('/any', { method: 'POST' })]);
      expect(logs.texts('warn')).toEqual([expect.stringMatching(/Routes\.any.*timeout.*CallContext\.detach/)]);
    });

    it('still cancels a POST whose client has left', async () => {
      const { leave, work, logs } = await start();
      await leave('/any', { method: 'POST', headers: { [DEADLINE]: '200' } });
      await until(() => work.signals[0]!.aborted);
      expect([work.signals[0]!.reason.code, logs.texts('error')]).toEqual(['TIMEOUT', []]);
    });

    it('does not end a stream that has begun', async () => {
      const { open, eventsOf } = await start({ timeout: 150 });
      const messages = new Subject();
      does.route = () => messages;
      const response = await open('/events').response;
      await sleep(170);
      messages.next({ data: 'late' });
      messages.complete();

      expect(Buffer.concat(await response.toArray()).toString()).toContain('data: late');
      expect(eventsOf('request-cancelled')).toEqual([]);
    });
  });

  it('cancels nothing after a normal response, and leaves no listener on a connection', async () => {
    stopClock();
    const { send, work, app, eventsOf } = await start({ timeout: 50, cancelOnDisconnect: true });
    const listeners = new Set<number>();
    app.getHttpServer().on('request', ({ socket }) => listeners.add(socket.listenerCount('close')));
    const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
    does.route = () => void work.hang();
    for (let i = 0; i < 12; i++) await send('/any', { agent });
    agent.destroy();
    await sleep(60);

    expect(work.signals.map(({ aborted }) => aborted)).toEqual(Array(12).fill(false));
    expect([listeners.size, eventsOf('request-cancelled')]).toEqual([1, []]);
  });
});

describe('startup', () => {
  const withRoute = (decorator: MethodDecorator) => {
    @Controller()
    class Bad {
      @Get()
      @decorator
      route() {}
    }
    return { imports: [ResilientServerModule], controllers: [Bad] };
  };
  const register = (options: any) => ({ imports: [ResilientServerModule.register(options)] });

  it.each([
    [register({ timeout: 'soon' }), /timeout is "soon"/],
    [register({ sheding: true }), /sheding: unknown option/],
    [register({ shedding: { maxDelay: 0 } }), /shedding.maxDelay is 0/],
    [{ imports: [ResilientServerModule.register(), ResilientServerModule.register()] }, /more than once/],
    [withRoute(RequestPriority('urgent' as any)), /@RequestPriority on Bad.route is "urgent"/],
    [withRoute(CancelOnDisconnect('maybe')), /@CancelOnDisconnect on Bad.route is "maybe"/],
  ])('refuses mistake %#', async (metadata, problem) => {
    const starting = startApp([], {}, metadata);
    await expect(starting).rejects.toThrow(problem);
    await expect(starting).rejects.toBeInstanceOf(ResilienceConfigError);
  });

  it('needs no HTTP server, and takes values from the environment', async () => {
    const app = await startApp([], {}, register({ timeout: '5s', cancelOnDisconnect: 'true', shedding: 'on' }));
    expect(app.get(CallContext).signal).toBeUndefined();
  });
});
