import type { ModulesContainer } from '@nestjs/core';
import { outsideCalls } from '../call/call-context.js';
import type { EventPublisher } from '../call/events.js';
import { NamedStates } from '../call/named-states.js';
import type { Policy, PolicyHost, Backlog } from '../call/policy.js';
import type { Untyped } from '../options/callbacks.js';
import { Contributions } from './contributions.js';
import { EventBus } from './event-bus.js';
import type { InjectedFaults } from './faults/injected-faults.js';
import type { ModuleSettings } from './module.options.js';
import { POLICIES } from './policies.js';

/** What the methods of one application have in common. It outlives their chains, which `reconfigure` replaces. */
export class SharedStates {
  /** Whether `CallContext` is on. */
  tracksContext: boolean = false;
  readonly events: EventBus = new EventBus();
  /** The same bus. Each policy narrows it to its own event types. */
  readonly publisher: EventPublisher<unknown> = this.events as EventPublisher<unknown>;
  readonly contributions: Contributions = new Contributions();
  /** Set only if the admin module allows them. */
  injectedFaults: InjectedFaults | undefined = undefined;
  private readonly states = new Map<Policy, unknown>();

  constructor(private readonly modules?: ModulesContainer) {}

  /** Creates the state of every policy, once the options of `forRoot` are known. */
  start(options: ModuleSettings): void {
    const { publisher: events, modules, contributions } = this;
    const detach = (work: () => void): void => outsideCalls(() => contributions.detach(work));
    const host: PolicyHost = {
      options,
      events,
      modules,
      detach,
      contribute: (added) => void contributions.contributors.add(added),
    };
    for (const policy of POLICIES) this.states.set(policy, policy.createState?.(host));
    this.tracksContext ||= options.context === true;
  }

  of<State>(policy: Policy<Untyped, State>): State {
    return this.states.get(policy) as State;
  }

  onInit(): void {
    this.states.forEach((state, policy) => policy.onInit?.(state));
  }

  /** Call it before the chains that use `name` are built again, perhaps without some of their policies. */
  release(name: string): void {
    for (const named of this.namedStates()) named.release(name);
  }

  /** Removes the states of `name` that no chain has obtained since `release`. */
  removeUnused(name: string): void {
    for (const named of this.namedStates()) named.removeIfUnused(name);
  }

  backlogs(): Backlog[] {
    return [...this.states].flatMap(([policy, state]) => [...(policy.backlogs?.(state) ?? [])]);
  }

  /** Waits only for the work accepted so far. While requests still arrive, new work would never stop coming. */
  async drainBacklog(): Promise<void> {
    await Promise.all(this.backlogsToDrain().map((backlog) => backlog.drain()));
  }

  /** Waits for the accepted work and for the work that it starts, within each backlog's time limit. */
  async drain(): Promise<void> {
    while (this.backlogsToDrain().length > 0) await this.drainBacklog();
  }

  dispose(): void {
    for (const named of this.namedStates()) named.reclaimAll();
    this.states.forEach((state, policy) => policy.onShutdown?.(state));
    this.events.close();
  }

  private namedStates(): NamedStates<Untyped, Untyped>[] {
    return [...this.states.values()].filter((state) => state instanceof NamedStates);
  }

  private backlogsToDrain(): Backlog[] {
    return this.backlogs().filter((backlog) => backlog.needsDraining);
  }
}
