import { HttpService } from '@nestjs/axios';
import { Inject, Injectable } from '@nestjs/common';
import { CircuitBreakerHealthIndicator, Returns, type AsyncMethodDecorator } from 'nestjs-breakwater';
import { ResilientHttpModule, type ResilientHttpModuleOptions } from 'nestjs-breakwater/http';
import { startApp, type RootOptions } from '../support/app.js';

const NO_WAITS = { defaults: { retry: { backoff: 0 } } };

/** Starts an application with one client, named `api`, that retries without waiting. */
export async function startClient(options: ResilientHttpModuleOptions, root: RootOptions = {}, providers: any[] = []) {
  const imports = [ResilientHttpModule.register({ name: 'api', ...options })];
  const app = await startApp(providers, { ...NO_WAITS, ...root }, { imports });
  const http = app.get(HttpService);
  const health = async (): Promise<any> =>
    (await app.get(CircuitBreakerHealthIndicator).isHealthy('all', { degraded: true })).all;
  return { ...app, http, axios: http.axiosRef, health, breaker: app.registry.list()[0]! };
}

/** Starts a client, and a method under `decorators` (top first) that does `work` with it. */
export async function startMethod(
  options: ResilientHttpModuleOptions,
  decorators: AsyncMethodDecorator[],
  work: (http: HttpService) => unknown,
  kind: 'promise' | 'observable' = 'promise',
  root: RootOptions = {},
) {
  @Injectable()
  class Service {
    constructor(@Inject(HttpService) private readonly http: HttpService) {}

    run(): any {
      return work(this.http);
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Service.prototype, 'run')!;
  for (const decorate of [...decorators, Returns(kind)].reverse()) decorate(Service.prototype, 'run', descriptor);
  Object.defineProperty(Service.prototype, 'run', descriptor);

  const app = await startClient(options, root, [Service]);
  return { ...app, run: () => app.get(Service).run() };
}

/** What a promise rejects with. */
export function errorOf(promise: Promise<unknown>): Promise<any> {
  return promise.then(
    () => Promise.reject(new Error('It should have failed')),
    (error: unknown) => error,
  );
}
