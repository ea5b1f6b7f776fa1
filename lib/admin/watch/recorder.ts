import { Inject, Injectable } from '@nestjs/common';
import { Subject } from 'rxjs';
import { isResilienceError } from '../../call/errors.js';
import type { CallEvent, SuccessEvent } from '../../call/events.js';
import { callBeingReported } from '../../call/outcome-reporter.js';
import { BurstLimit } from '../../call/time/burst-limit.js';
import { messageOf } from '../../options/callbacks.js';
import type { ResilienceEvent } from '../../pipeline/event-bus.js';
import type { ActivePolicies } from '../../pipeline/active-policies.js';
import { Runtime } from '../../pipeline/runtime.js';
import { fallbackPolicy } from '../../policies/fallback/fallback.policy.js';
import { featureTogglePolicy } from '../../policies/feature-toggle/feature-toggle.policy.js';
import { retryLaterPolicy } from '../../policies/retry-later/retry-later.policy.js';
import {
  HISTORY_SECONDS,
  MAX_TRANSITIONS,
  type Breaker,
  type Dependency,
  type ErrorSummary,
  type PathStep,
  type Sample,
  type Transition,
  type TransitionEvent,
} from '../protocol.js';
import { ErrorPaths, type ErrorEvent, type ErrorPath } from './error-paths.js';
import { Traffic } from './traffic.js';

const MAX_MESSAGE_LENGTH = 500;
/** More would push all else out of the history, and fill the stream of each reader. */
const MAX_KEY_TRANSITIONS = 20;
/** The reasons for which a circuit takes over a mode or an opening that Redis holds. */
const SHARED_REASON = /^the (mode was set|fleet)/;

/** The message alone is kept: an error may hold a request with its body and credentials. */
type RecordedError = Omit<ErrorSummary, 'at' | 'path'> & { readonly at: number; readonly path: ErrorPath };

type Summary = Omit<Dependency, 'name' | 'methods' | 'toggles'>;

class CallStats {
  readonly traffic: Traffic = new Traffic();
  failuresInARow: number = 0;
  ignoredInARow: number = 0;
  ignored: RecordedError | undefined = undefined;
  failure: RecordedError | undefined = undefined;
  refusal: RecordedError | undefined = undefined;
}

/** Remembers what has happened lately, for someone who arrives after it. Its maps hold one entry for each name. */
@Injectable()
export class Recorder {
  /** The oldest first. */
  readonly transitions: Transition[] = [];
  readonly transitions$: Subject<Transition> = new Subject();
  readonly outages: Map<string, Breaker['outage']> = new Map();
  private readonly statsByName = new Map<string, CallStats>();
  private readonly keyLimits = new Map<string, BurstLimit>();
  private readonly paths = new ErrorPaths((site) => this.policiesOf(site)?.get(fallbackPolicy) !== undefined);
  private started = false;

  constructor(@Inject(Runtime) private readonly runtime: Runtime) {
    runtime.states.events.internal$.subscribe((event) => this.onEvent(event));
  }

  onApplicationBootstrap(): void {
    this.started = true;
  }

  onApplicationShutdown(): void {
    this.keyLimits.forEach((limit) => limit.flush());
  }

  history(name: string): Sample[] {
    return this.statsByName.get(name)?.traffic.samples(HISTORY_SECONDS) ?? [];
  }

  /** The last `seconds` of every name that had calls in them. */
  figures(seconds: number): Record<string, Sample[]> {
    const all = [...this.statsByName].map(([name, { traffic }]) => [name, traffic.samples(seconds)] as const);
    return Object.fromEntries(all.filter(([, samples]) => samples.length > 0));
  }

  summary(name: string): Summary {
    const stats = this.statsByName.get(name);
    const recent = stats?.traffic.recent() ?? { successes: 0, failures: 0, refusals: 0, ignored: 0 };
    return {
      recent,
      failuresInARow: stats?.failuresInARow ?? 0,
      ignoredInARow: stats?.ignoredInARow ?? 0,
      lastError: this.toErrorSummary(stats?.failure),
      lastRefusal: this.toErrorSummary(stats?.refusal),
      lastIgnored: this.toErrorSummary(stats?.ignored),
    };
  }

  private onEvent(event: ResilienceEvent): void {
    switch (event.type) {
      case 'success':
        return this.recordSuccess(event);
      case 'failure':
      case 'refusal':
      case 'ignored':
        return this.recordError(event);
      case 'state-change':
      case 'toggle':
      case 'host-ejected':
      case 'host-returned':
      case 'panic':
      case 'shedding':
        return this.recordTransition(event);
      default:
    }
  }

  private recordSuccess({ name, durationMs }: SuccessEvent): void {
    const stats = this.statsOf(name);
    stats.traffic.count('success', durationMs);
    stats.failuresInARow = 0;
    stats.ignoredInARow = 0;
    const call = callBeingReported();
    if (call) this.paths.onSuccess(call);
  }

  private recordError(event: ErrorEvent): void {
    const { type, name, method, error, durationMs } = event;
    const call = callBeingReported();
    const path = call ? this.paths.onError(event, call) : [{ name, method }];
    // A caller that gives up says nothing about the dependency.
    if (type === 'ignored' && call?.cancellation) return;

    const stats = this.statsOf(name);
    stats.traffic.count(type, durationMs);
    if (type === 'failure') stats.failuresInARow++;
    if (type !== 'refusal') stats.ignoredInARow = type === 'ignored' ? stats.ignoredInARow + 1 : 0;
    stats[type] = {
      message: describe(error),
      code: isResilienceError(error) ? error.code : undefined,
      method,
      at: Date.now(),
      path,
    };
  }

  private recordTransition(event: TransitionEvent): void {
    const isAboutKey = event.type === 'state-change' && event.key !== undefined;
    if (isAboutKey && (this.isStartingState(event) || !this.keyLimitOf(event.name).allows())) return;
    const transition: Transition = { ...event, at: new Date().toISOString() };
    if (event.type === 'state-change' && !isAboutKey) {
      if (event.from === 'closed') this.outages.set(event.name, { since: transition.at, reason: event.reason });
      if (event.to === 'closed') this.outages.delete(event.name);
    }
    if (this.isStartingState(event)) return;
    if (event.type === 'toggle') {
      transition.expired = this.runtime.states.of(featureTogglePolicy).byName.get(event.name)?.expired;
    }
    this.add(transition);
  }

  private add(transition: Transition): void {
    if (this.transitions.push(transition) > MAX_TRANSITIONS) this.transitions.shift();
    this.transitions$.next(transition);
  }

  private keyLimitOf(name: string): BurstLimit {
    let limit = this.keyLimits.get(name);
    if (limit) return limit;
    limit = new BurstLimit(MAX_KEY_TRANSITIONS, (count) =>
      this.add({ type: 'key-changes', name, count, at: new Date().toISOString() }),
    );
    this.keyLimits.set(name, limit);
    return limit;
  }

  /** At startup a replica only learns what was decided before, from Redis or a flag provider. Nothing has changed. */
  private isStartingState(event: TransitionEvent): boolean {
    if (this.started) return false;
    return event.type === 'toggle' || (event.type === 'state-change' && SHARED_REASON.test(event.reason));
  }

  private toErrorSummary(recorded: RecordedError | undefined): ErrorSummary | undefined {
    if (!recorded) return undefined;
    return {
      ...recorded,
      at: new Date(recorded.at).toISOString(),
      path: recorded.path.map((site) => this.toStep(site)),
    };
  }

  private toStep(site: CallEvent): PathStep {
    const policies = this.policiesOf(site);
    return {
      name: site.name,
      toggle: policies?.get(featureTogglePolicy)?.name,
      consumer: policies?.get(retryLaterPolicy)?.settings.name,
    };
  }

  private policiesOf({ name, method }: CallEvent): ActivePolicies | undefined {
    return this.runtime.users.get(name)?.find(({ config }) => config.method === method)?.resolved?.policies;
  }

  private statsOf(name: string): CallStats {
    let stats = this.statsByName.get(name);
    if (!stats) this.statsByName.set(name, (stats = new CallStats()));
    return stats;
  }
}

/** With its cause, since "fetch failed" alone tells nothing. */
function describe(error: unknown): string {
  const message = messageOf(error);
  const cause = (error as Partial<Error> | null | undefined)?.cause;
  const why = cause === undefined ? '' : messageOf(cause);
  return (message.includes(why) ? message : `${message}: ${why}`).slice(0, MAX_MESSAGE_LENGTH);
}
