import type { AxiosAdapter } from 'axios';
import type { EventBus } from '../../pipeline/event-bus.js';
import type { ClientPolicies } from '../client-policies.js';
import type { HostPool } from '../hosts/host-pool.js';
import type { ClientSettings } from '../http.options.js';
import type { Router } from './router.js';
import type { StallMonitor } from './stall-monitor.js';

/** What the requests of one client have in common. */
export interface Client {
  readonly settings: ClientSettings;
  readonly policies: ClientPolicies;
  readonly router: Router;
  readonly pool: HostPool | undefined;
  readonly transport: AxiosAdapter;
  /** Whether `transport` is axios's adapter for `node:http`, and not another or the user's own. */
  readonly usesNodeAdapter: boolean;
  readonly events: EventBus;
  readonly stalls: StallMonitor;
}
