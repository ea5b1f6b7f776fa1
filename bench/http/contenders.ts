import { AsyncLocalStorage } from 'node:async_hooks';
import { HttpModule, HttpService } from '@nestjs/axios';
import { Injectable } from '@nestjs/common';
import type { AxiosResponse } from 'axios';
import axiosRetry, { exponentialDelay } from 'axios-retry';
import Opossum from 'opossum';
import { firstValueFrom } from 'rxjs';
import { ResilientHttpModule, type ResilientHttpModuleOptions } from '../../lib/http/index.js';
import { CircuitBreaker, ResilienceModule } from '../../lib/index.js';
import { startService } from '../support/application.js';

export type Contender =
  | 'plain'
  | 'plain, with one AsyncLocalStorage'
  | 'breakwater'
  | 'breakwater, in a protected method'
  | 'breakwater, in a protected method, context: false'
  | 'axios-retry'
  | 'axios-retry with opossum';

export interface ClientInput {
  readonly contender: Contender;
  readonly hosts: readonly string[];
  /** What it asks for. Hosts count their requests by path. */
  readonly path?: string;
  /** The limit of an attempt, in milliseconds. */
  readonly timeout?: number;
  /** For breakwater alone. */
  readonly options?: ResilientHttpModuleOptions;
}

export type Get = () => Promise<AxiosResponse<{ sku?: string }>>;

@Injectable()
class Consumer {
  constructor(readonly http: HttpService) {}

  @CircuitBreaker()
  protectedGet(path: string): Promise<AxiosResponse<{ sku?: string }>> {
    return firstValueFrom(this.http.get(path));
  }
}

/** The others have no pool, so they take the hosts in turn. */
export async function startContender({ contender, hosts, path = '/', timeout, options }: ClientInput): Promise<Get> {
  const common = { baseURL: hosts[0], timeout, proxy: false } as const;
  if (contender.startsWith('breakwater')) {
    const root = contender.endsWith('context: false') ? [ResilienceModule.forRoot({ context: false })] : [];
    const pool = hosts.length > 1 ? { hosts } : {};
    const client = ResilientHttpModule.register({ ...common, ...pool, ...options });
    const consumer = await startService(Consumer, [...root, client]);
    return contender === 'breakwater'
      ? () => firstValueFrom(consumer.http.get(path))
      : () => consumer.protectedGet(path);
  }

  const { http } = await startService(Consumer, [HttpModule.register(common)]);
  let turn = 0;
  const get: Get = () =>
    firstValueFrom(http.get(path, hosts.length > 1 ? { baseURL: hosts[turn++ % hosts.length] } : undefined));
  if (contender === 'plain') return get;
  if (contender === 'plain, with one AsyncLocalStorage') {
    const storage = new AsyncLocalStorage<object>();
    return () => storage.run({}, get);
  }

  axiosRetry(http.axiosRef, { retries: 2, retryDelay: exponentialDelay });
  if (contender === 'axios-retry') return get;

  const breaker = new Opossum(get, { timeout: 30_000, rollingPercentilesEnabled: false, enableSnapshots: false });
  return () => breaker.fire();
}
