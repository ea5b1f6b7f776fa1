import { startChild, type Child } from '../support/child.js';
import { NODE_FLAGS } from '../support/side-by-side.js';
import type { Burst, Outcome, Rates, SteadyLoad } from './client.child.js';
import type { ClientInput } from './contenders.js';
import type { Behaviour, HostQuestion } from './host.child.js';

export interface Host {
  readonly url: string;
  become(behaviour: Behaviour): Promise<unknown>;
  requestsTo(path: string): Promise<number>;
  kill(): Promise<void>;
}

export interface Client {
  burst(load: Burst): Promise<Rates>;
  steady(load: SteadyLoad): Promise<Outcome[]>;
}

/** Until its code is compiled, a client costs several times as much. */
export async function warmUp(clients: readonly Client[], requests: number): Promise<void> {
  for (const client of clients) await client.burst({ requests, concurrency: 32 });
}

/** The hosts and clients of one measurement, each in a process of its own. */
export class Testbed {
  private readonly children: Child<unknown>[] = [];

  /** Stops every process afterwards. */
  static async run<Result>(measure: (testbed: Testbed) => Promise<Result>): Promise<Result> {
    const testbed = new Testbed();
    try {
      return await measure(testbed);
    } finally {
      await Promise.all(testbed.children.map((child) => child.stop()));
    }
  }

  hosts(count: number, behaviour: Behaviour): Promise<Host[]> {
    return Promise.all(Array.from({ length: count }, () => this.host(behaviour)));
  }

  async host(behaviour: Behaviour): Promise<Host> {
    const child = await this.start<string>('./host.child.js', behaviour);
    return {
      url: child.reply,
      become: (next) => child.ask({ become: next } satisfies HostQuestion),
      requestsTo: (path) => child.ask({ requestsTo: path } satisfies HostQuestion),
      kill: () => child.stop(),
    };
  }

  async client(hosts: readonly Host[], input: Omit<ClientInput, 'hosts'>): Promise<Client> {
    const child = await this.start('./client.child.js', { ...input, hosts: hosts.map(({ url }) => url) });
    return { burst: (load) => child.ask(load), steady: (load) => child.ask(load) };
  }

  private async start<Reply>(module: string, input: unknown): Promise<Child<Reply>> {
    const child = await startChild<Reply>(new URL(module, import.meta.url), input, NODE_FLAGS);
    this.children.push(child);
    return child;
  }
}
