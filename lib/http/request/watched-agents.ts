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

/** The agents of a request, behind fronts that show `watcher` what they are given. */
export function watchedAgents(
  { httpAgent, httpsAgent, proxy }: AxiosRequestConfig,
  watcher: AgentWatcher,
): { httpAgent: Agent; httpsAgent: Agent } {
  const plain = (httpAgent ?? http.globalAgent) as NodeAgent;
  const secure = (httpsAgent ?? https.globalAgent) as NodeAgent;
  // To get round `proxyEnv` axios copies the agent, and it refuses to copy a front.
  const mayWatch = (agent: NodeAgent): boolean =>
    typeof agent === 'object' && !(proxy === false && agent.options?.proxyEnv);
  const watchSecure = (): Agent => (proxy === false ? frontOf(secure, watcher) : sharedFrontOf(secure));
  return {
    httpAgent: mayWatch(plain) ? frontOf(plain, watcher) : plain,
    httpsAgent: mayWatch(secure) ? watchSecure() : secure,
  };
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
