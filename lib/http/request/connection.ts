import type { Agent, ClientRequest, RequestOptions } from 'node:http';
import type { Socket } from 'node:net';
import type { AxiosRequestConfig } from 'axios';
import type { ExecutionContext } from '../../call/call-context.js';
import type { CallTiming } from '../../call/time/call-timing.js';
import { TimeoutTimer } from '../../call/time/timer.js';
import { SocketUse } from '../../pipeline/request/socket-use.js';
import type { Client } from './client.js';
import { watchAgents, type AgentWatcher } from './watched-agents.js';

/** Follows the sockets of one attempt, redirects included. axios shows them to nobody but the agent. */
export class Connection implements AgentWatcher {
  timedOut: boolean = false;
  private state: 'unseen' | 'pending' | 'made' = 'unseen';
  private socketUse: SocketUse | undefined = undefined;
  private pool: { agent: Agent; options: RequestOptions } | undefined = undefined;
  /** Ends the wait for a free socket, or for a handshake. */
  private endWait: (() => void) | undefined = undefined;

  constructor(
    private readonly attempt: ExecutionContext,
    private readonly client: Pick<Client, 'settings' | 'stalls'>,
    /** The host's share of the time. */
    private readonly timing: CallTiming,
  ) {}

  /** True only where it is certain that no byte was sent. HTTP/2, tunnels and other adapters stay unseen. */
  get neverMade(): boolean {
    return this.state === 'pending';
  }

  /** Changes a copy of the request's config, so that its sockets and redirects show here. */
  addHooks(request: AxiosRequestConfig): void {
    const { beforeRedirect } = request;
    watchAgents(request, this);
    request.beforeRedirect = (...details) => {
      // The first request may have gone unseen, through a tunnel.
      this.state = 'made';
      beforeRedirect?.(...details);
    };
  }

  follow(request: ClientRequest, agent: Agent, options: RequestOptions): void {
    if (this.state === 'unseen') this.state = 'pending';
    this.socketUse = undefined;
    this.pool = { agent, options };
    if (isQueued(request, agent)) this.enterQueue();
    request.once('socket', (socket) => {
      this.stopWaiting();
      this.socketUse = new SocketUse(socket);
      if (socket.connecting) this.awaitHandshake(request, socket);
      else if (!socket.destroyed) this.state = 'made';
    });
  }

  wasDropped(error: unknown): boolean {
    return this.socketUse?.wasDropped(error) ?? false;
  }

  /** Whatever dropped one idle socket has probably dropped the others. Without them, the agent makes a new one. */
  closeIdleSockets(): void {
    const { agent, options } = this.pool ?? {};
    for (const [name, idle = []] of Object.entries(agent?.freeSockets ?? {})) {
      if (name.startsWith(`${options?.host}:${options?.port}:`)) [...idle].forEach((socket) => socket.destroy());
    }
  }

  stopWaiting(): void {
    this.endWait?.();
    this.endWait = undefined;
  }

  private enterQueue(): void {
    const leaveQueue = this.attempt.call.enterQueue();
    this.timing.pause();
    this.endWait = () => {
      leaveQueue();
      this.timing.resume();
    };
  }

  /** A handshake needs our event loop. While that is blocked, the server does not have the request. */
  private awaitHandshake(request: ClientRequest, socket: Socket): void {
    const { call } = this.attempt;
    const { connectTimeout } = this.client.settings;
    const stalls = this.client.stalls.watch();
    const wait = (ms: number, expire: () => void): TimeoutTimer => new TimeoutTimer(ms, expire, { keepAlive: false });
    const giveUp = (): void => {
      this.timedOut = true;
      request.destroy(new Error('The connect timeout passed'));
    };
    const extend = (): void => void (timer = wait(stalls.stalledMs(), giveUp));
    let timer = connectTimeout === undefined ? undefined : wait(connectTimeout, extend);

    this.endWait = () => {
      timer?.cancel();
      stalls.stop();
    };
    let discountedMs = 0;
    const discountStalls = (): void => {
      const ms = stalls.stalledMs() - discountedMs;
      discountedMs += ms;
      for (const { timing } of [{ timing: this.timing }, call, ...call.ancestors()]) timing?.discount(ms);
    };
    // At each step, since a timeout may pass before the last one.
    socket.once('lookup', discountStalls).once('connect', discountStalls);
    socket.once('encrypted' in socket ? 'secureConnect' : 'connect', () => {
      discountStalls();
      this.stopWaiting();
      this.state = 'made';
    });
  }
}

/** Whether the agent's `maxSockets` or `maxTotalSockets` makes the request wait. */
function isQueued(request: ClientRequest, agent: Partial<Agent>): boolean {
  if (agent.maxSockets === Infinity && agent.maxTotalSockets === Infinity) return false;
  return Object.values(agent.requests ?? {}).some((queue) => (queue?.at(-1) as unknown) === request);
}
