// What the API sends, and the dashboard reads. Times are in ISO 8601.
import type { NamedSnapshot, PanelDefinition } from '../call/telemetry.js';
import type { FaultSnapshot } from '../pipeline/faults/injected-faults.js';
import type { ResilienceEvent } from '../pipeline/event-bus.js';
import type { BreakerSnapshot } from '../policies/circuit-breaker/circuit-breaker.registry.js';
import type { ToggleSnapshot } from '../policies/feature-toggle/feature-toggles.js';

/** The calls that ended in one second since 1970. `latencyMs` is summed over the successes and failures. */
export type Sample = [
  second: number,
  successes: number,
  failures: number,
  refusals: number,
  latencyMs: number,
  ignored: number,
];

export const HISTORY_SECONDS = 300;
export const RECENT_SECONDS = 10;
export const MAX_TRANSITIONS = 500;
export const MAX_AUDIT_ENTRIES = 500;
export const MAX_NAMES_ASKED = 100;
/** The most entries of a worklist in one answer. */
export const MAX_PAGE_SIZE = 1000;
export const MAX_SEARCH_LENGTH = 500;

/** On a page of a worklist: how many entries match, on all pages. */
export const TOTAL_HEADER = 'X-Total-Count';
/** On the audit trail: `true` if the entries of other replicas could not be read. */
export const INCOMPLETE_HEADER = 'X-Incomplete';

export interface Recent {
  successes: number;
  failures: number;
  refusals: number;
  /** Calls that ended with an error that no policy counts, such as a 401 or a 422. Not the cancelled calls. */
  ignored: number;
  meanLatencyMs?: number;
}

/** A protected call that an error ended. */
export interface PathStep {
  /** The dependency that the call is reported under. */
  name: string;
  /** The toggle on its method. */
  toggle?: string;
  /** The consumer that repeats it, if its method has `@RetryLater`. */
  consumer?: string;
}

export interface ErrorSummary {
  message: string;
  /** Set for an error that a policy raised, such as `CIRCUIT_OPEN`. */
  code?: string;
  method: string;
  at: string;
  /** From the nested call where the error began, to the outermost call that it ended. */
  path?: PathStep[];
}

export interface Breaker extends BreakerSnapshot {
  /** When it last left `closed`, and why. Unlike `since`, a failed probe does not move it. */
  outage?: { since: string; reason: string };
  /** Some of the keys that are not closed, are in slow start, or have a mode of their own. */
  notableKeys?: BreakerSnapshot[];
}

/** A name that calls are reported under: a breaker's, or that of a method without one. */
export interface Dependency {
  name: string;
  methods: string[];
  /** The toggles on those methods. */
  toggles: string[];
  recent: Recent;
  /** Since the last success. */
  failuresInARow: number;
  lastError?: ErrorSummary;
  lastRefusal?: ErrorSummary;
  /** Since the last success or failure. */
  ignoredInARow: number;
  lastIgnored?: ErrorSummary;
}

/** The lists that the dashboard has views of its own for. Each policy with an `adminList` adds one more. */
interface NamedLists {
  breakers: Breaker[];
  dependencies: Dependency[];
  toggles: ToggleSnapshot[];
  pendingWrites: PendingWrite[];
}

/** Every array in the state is a list of entries with unique names. */
export function namedListsOf(state: State): Map<string, NamedSnapshot[]> {
  return new Map(Object.entries(state).filter((field): field is [string, NamedSnapshot[]] => Array.isArray(field[1])));
}

interface HostPool {
  panic: boolean;
  hosts: { host: string; state: 'ejected' | 'in-service'; active: number; reason?: string; until?: string }[];
}

/** What other modules contribute. A module that cannot reach its store may give nothing but `error`. */
export interface Sections {
  hosts: Record<string, HostPool>;
  fleet?: {
    connected: boolean;
    replica: string;
    since: string;
    error?: string;
    settingsUnread?: true;
    channelError?: string;
  };
  outbox?: {
    consumers?: { consumer: string; backlog: number; oldestAgeMs: number | null; dead: number }[];
    unrouted?: { count: number; oldestAgeMs: number | null };
    /** The consumers for which this replica cannot claim messages. */
    cannotClaim?: { consumer: string; error: string }[];
    /** The consumers that have a due message older than `maxAge`. */
    overdue?: string[];
    /** How many delayed messages have been due for longer than `maxAge`. */
    overdueDelayed?: number;
    vacuumHeldBack?: { deadRows: number; transactionAgeMs: number | null };
    error?: string;
  };
  sagas?: {
    running?: number;
    compensating?: number;
    stuck?: number;
    /** How many sagas have been at one compensation for longer than `maxAge`. */
    overdueCompensations?: number;
    /** The steps that sagas skipped in the last day, because no replica has their method. */
    skippedSteps?: { saga: string; step: string }[];
    error?: string;
  };
  capture?: Record<string, { mode: string; table: string; lagBytes?: number; error?: string }>;
  twoPhase?: { inDoubt?: number; error?: string };
  server?: {
    cancelled: { disconnect: number; deadline: number; timeout: number };
    shedding?: { active: boolean; shed: number; queued: number; delayMs: number };
  };
  /** By name. Set only if `faultInjection` is on. */
  faults?: Record<string, FaultSnapshot>;
  /** Why the sections are old or missing. */
  sectionsError?: string;
}

/** What a replica publishes about itself. */
export interface ReplicaSummary {
  /** `breakers`, `dependencies` and the lists of the policies, as in the state. */
  lists: Partial<Pick<NamedLists, 'breakers' | 'dependencies'>>;
  sections: Partial<Sections>;
  /** How many entries did not fit. The healthiest are left out first. */
  omitted: number;
  /** The last few seconds. Not set if the replica has no admin module. */
  figures?: Record<string, Sample[]>;
}

export interface Replica {
  /** Its id, which is new at each start. */
  name: string;
  host: string;
  pid: number;
  /** `self` is the replica that answers. The rest of the state is about that one. */
  status: 'self' | 'heard' | 'silent' | 'unreadable';
  lastHeard: string;
  /** Set for the status `heard`. */
  summary?: ReplicaSummary;
}

/** Set only with the Redis module. */
export interface FleetState {
  replicas?: Replica[];
  /** Replicas that seem to run but are not in `replicas`, such as those of version 0.1. */
  unlistedReplicas?: number;
  /** Why the other replicas cannot be heard. */
  replicasError?: string;
}

export interface State extends NamedLists, Sections, FleetState {
  now: string;
  /** What `reconfigure` has laid over each name. */
  overrides: Record<string, object>;
  /** The actions of each worklist that can be listed. */
  worklists: Record<string, string[]>;
  showPayloads?: true;
}

export type TransitionEvent = Extract<
  ResilienceEvent,
  { type: 'state-change' | 'toggle' | 'host-ejected' | 'host-returned' | 'panic' | 'shedding' }
>;

/** Stands for the transitions of a breaker's keys that were left out, because there were too many. */
export interface KeyChanges {
  type: 'key-changes';
  name: string;
  count: number;
}

export type Transition = (TransitionEvent | KeyChanges) & {
  at: string;
  /** Set if a toggle changed because a window or an operator's setting reached its end. */
  expired?: ToggleSnapshot['source'];
};

export interface Change {
  /** Such as `breaker.mode`, or a worklist's name and action. */
  action: string;
  target: string;
  key?: string;
  details?: Record<string, unknown>;
}

export interface AuditEntry extends Change {
  id: string;
  at: string;
  who?: string;
  /** Whether a guard vouches for `who`. Otherwise the operator gave the name. */
  authenticated: boolean;
  address?: string;
  reason?: string;
}

export interface SagaEvent {
  step: string;
  phase: string;
  outcome: string;
  error?: string;
  at: string;
}

/** An entry of the worklists `sagas` and `compensating-sagas`. The saga module's `SagaSummary` explains the fields. */
export interface Saga {
  id: string;
  saga: string;
  status: 'running' | 'completed' | 'compensating' | 'compensated' | 'stuck';
  step?: string;
  error?: string;
  waitingFor?: string;
  waitingUntil?: string;
  attempt?: number;
  lastError?: string;
  nextAttemptAt?: string;
  cancelledAt?: string;
  history: SagaEvent[];
  startedAt: string;
  changedAt: string;
}

/** A worklist action that waits for the database. */
export interface PendingWrite {
  /** A unique id. */
  name: string;
  worklist: string;
  action: string;
  /** The number of entries that it was asked to change. */
  count: number;
  since: string;
}

/** What the answer to a write says about how far the change has come. */
export interface WriteStatus {
  /** Whether the change has reached Redis. Not set without the Redis module, or for a change in the database. */
  shared?: boolean;
  /** The database has not answered yet. The result will be in the audit trail. */
  pending?: true;
}

/** `null` means off. `'variable'` stands for a function or a backoff. */
export type OptionValue = number | string | null;

export interface TunableOption {
  /** The name to reconfigure. */
  name: string;
  policy: string;
  option: string;
  label: string;
  /** `'ms'` for a duration. */
  unit: string;
  /** The period of a rate. */
  perMs?: number;
  /** There are several values if the methods differ. */
  current: OptionValue[];
  deployed: OptionValue[];
  /** Up to 20 of the methods that a change reaches. */
  methods: string[];
}

/** How the dashboard shows and tunes the policies. */
export interface PolicyViews {
  /** `policy` is the key under which its options are tuned, if it has any. */
  panels: (PanelDefinition & { list: string; policy?: string })[];
  tunables: { policy: string; option: string; label: string }[];
  /** The error codes that mean that there are too many calls. */
  overloadCodes: string[];
}

/** The server-sent events, by name. */
export interface Messages {
  hello: { user?: string; transitions: Transition[]; policies: PolicyViews };
  state: State;
  /** Its named lists hold only the entries that changed. */
  update: State;
  figures: Record<string, Sample[]>;
  transition: Transition;
  audit: AuditEntry;
}
