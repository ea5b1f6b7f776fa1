import http, { type Agent, type ClientRequest, type RequestOptions } from 'node:http';
import https from 'node:https';
import type { AxiosRequestConfig } from 'axios';

export interface AgentWatcher {
  /** `request` has just been given to `agent`. */
  follow(request: ClientRequest, agent: Agent, options: RequestOptions): void;
}

/** axios passes both agents of a request to the one that it uses. */
type OptionsFromAxios = RequestOptions & { agents?: { http?: { [WATCHER]?: AgentWatcher } } };

interface NodeAgent extends Agent {
  options?: { proxyEnv?: unknown };
  addRequest(request: ClientRequest, options: OptionsFromAxios, ...rest: unknown[]): void;
}

const WATCHER = Symbol('watcher');
const sharedFronts = new WeakMap<Agent, Agent>();

/** Puts the agents of `request` behind fronts that show `watcher` what they are given. */
export function watchAgents(request: AxiosRequestConfig, watcher: AgentWatcher): void {
  const plain = (request.httpAgent ?? http.globalAgent) as NodeAgent;
  const secure = (request.httpsAgent ?? https.globalAgent) as NodeAgent;
  const isDirect = request.proxy === false;
  if (mayWatch(plain, isDirect)) request.httpAgent = frontOf(plain, watcher);
  if (mayWatch(secure, isDirect)) request.httpsAgent = isDirect ? frontOf(secure, watcher) : sharedFrontOf(secure);
}

/** To get round `proxyEnv` axios copies the agent, and it refuses to copy a front. */
function mayWatch(agent: NodeAgent, isDirect: boolean): boolean {
  return typeof agent === 'object' && !(isDirect && agent.options?.proxyEnv);
}

/** axios keeps its tunnels by the identity of the HTTPS agent. This front finds the watcher through the HTTP agent. */
function sharedFrontOf(agent: NodeAgent): Agent {
  let front = sharedFronts.get(agent);
  if (!front) sharedFronts.set(agent, (front = frontOf(agent, undefined)));
  return front;
}

function frontOf(agent: NodeAgent, watcher: AgentWatcher | undefined): Agent {
  const addRequest: NodeAgent['addRequest'] = (request, options, ...rest) => {
    agent.addRequest(request, options, ...rest);
    (watcher ?? options.agents?.http?.[WATCHER])?.follow(request, agent, options);
  };
  return new Proxy(agent, {
    get(target, key): unknown {
      if (key === WATCHER) return watcher;
      return key === 'addRequest' ? addRequest : Reflect.get(target, key);
    },
  });
}
