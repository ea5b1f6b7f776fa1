import axios, {
  type AxiosAdapter,
  type AxiosInstance,
  type AxiosRequestConfig,
  type AxiosResponse,
  type InternalAxiosRequestConfig,
} from 'axios';
import type { EventBus } from '../pipeline/event-bus.js';
import type { Runtime } from '../pipeline/runtime.js';
import { ClientPolicies } from './client-policies.js';
import { Discovery } from './hosts/discovery.js';
import { HostPool } from './hosts/host-pool.js';
import type { ClientSettings } from './http.options.js';
import type { Client } from './request/client.js';
import { HttpCall } from './request/http.call.js';
import { Router } from './request/router.js';
import { StallMonitor } from './request/stall-monitor.js';

const getAdapter: (choice: AxiosRequestConfig['adapter'], config: AxiosRequestConfig) => AxiosAdapter =
  axios.getAdapter;

/** An axios instance whose adapter runs each request under the client's policies. Interceptors so run only once. */
export class HttpClient implements Client {
  readonly axios: AxiosInstance;
  readonly router: Router;
  readonly transport: AxiosAdapter;
  readonly usesNodeAdapter: boolean;
  readonly policies: ClientPolicies;
  readonly events: EventBus;
  readonly stalls: StallMonitor = new StallMonitor();

  private constructor(
    readonly settings: ClientSettings,
    runtime: Runtime,
    readonly pool: HostPool | undefined,
    private readonly discovery: Discovery | undefined,
  ) {
    this.events = runtime.states.events;
    this.router = new Router(settings.base, settings.axios.baseURL, pool !== undefined);
    const choice = settings.axios.adapter ?? axios.defaults.adapter;
    // An unknown adapter stops startup here.
    this.usesNodeAdapter =
      getAdapter(choice, settings.axios).name === 'http' && ![choice].flat().some((each) => typeof each === 'function');
    // Looked up for each request, since `env.fetch` may differ.
    this.transport = (config) => getAdapter(choice, config)(config);
    this.policies = new ClientPolicies(settings, runtime, this.usesNodeAdapter);
    this.axios = axios.create({ ...settings.axios, adapter: (config) => this.send(config) });
    // In place of axios's 0, so that a request which asks for no timeout can be told from one that says nothing.
    this.axios.defaults.timeout = settings.axios.timeout;
  }

  static async start(settings: ClientSettings, runtime: Runtime): Promise<HttpClient> {
    if (!settings.pool) return new HttpClient(settings, runtime, undefined, undefined);

    const { name, path } = settings;
    const { contributions, events } = runtime.states;
    if ([...contributions.contributors].some((other) => other instanceof HostPool && other.name === name)) {
      throw path.error(`another client named "${name}" has hosts. Register it once and export it, or use two names`);
    }
    const pool = new HostPool(name, settings.pool.rules, events);
    const discovery = new Discovery(pool, settings.pool, path.at('hosts'));
    const client = new HttpClient(settings, runtime, pool, discovery);
    contributions.contributors.add(pool);
    await discovery.start();
    pool.start();
    return client;
  }

  onApplicationShutdown(): void {
    this.discovery?.stop();
    this.pool?.stop();
  }

  private send(config: InternalAxiosRequestConfig): Promise<AxiosResponse> {
    return new Promise((resolve, reject) => new HttpCall(this, config, resolve, reject).start());
  }
}
