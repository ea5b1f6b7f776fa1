import { MethodInvoker } from '../call/attempt.js';
import { FailureWatcher } from '../call/durable-run.js';
import type { Interceptor, CallSite } from '../call/interceptor.js';
import { OutcomeReporter } from '../call/outcome-reporter.js';
import type { StepContext } from '../call/policy.js';
import { ReentrySwitch } from '../call/reentry.js';
import { StreamStartInterceptor } from '../call/stream-start.js';
import { ActivePolicies } from './active-policies.js';
import { FaultInterceptor } from './faults/fault.interceptor.js';
import { namesOf } from './method-config.js';
import type { PolicyKey } from './named-policies.js';
import type { Pipeline } from './pipeline.js';
import type { ResolvedConfig } from './resolved-config.js';
import type { SharedStates } from './shared-states.js';
import type { TestHooks } from './test-hooks.js';

/** Inside the policies that hide a failure from the caller, and outside those that run the method several times. */
const OUTCOME_EVENTS_POSITION = 400;
/** Right inside the fallback. */
const FAILURE_WATCHER_POSITION = 250;

interface PlacedStep {
  readonly position: number;
  create(next: Interceptor): Interceptor;
}

export function buildChain(
  pipeline: Pipeline,
  resolved: ResolvedConfig,
  states: SharedStates,
  testHooks: TestHooks | undefined,
): Interceptor {
  const { config } = pipeline;
  // Detached work outlives the outer call, so the outer call's policies do not cover it.
  if (!config.classPolicies || resolved.policies.with('detaches')) return link(pipeline, resolved, states, testHooks);
  const policies = resolved.policies.replacing([...config.classPolicies], new ActivePolicies());
  // The whole chain comes last, since a policy's state may keep the newest interceptor.
  const fromInside = link(pipeline, { ...resolved, policies }, states, testHooks, {
    reportsOutcome: [...policies.all.keys()].some((policy) => 'key' in policy && policy.namesMethod),
  });
  return new ReentrySwitch(link(pipeline, resolved, states, testHooks), fromInside);
}

/** Links the interceptors of a method by their positions, whatever the order of its decorators. */
function link(
  { config, isDurable }: Pipeline,
  { classifier, policies, reportedName }: ResolvedConfig,
  states: SharedStates,
  testHooks: TestHooks | undefined,
  { reportsOutcome } = { reportsOutcome: true },
): Interceptor {
  const { method, inbound = false, selectKey, defaultKeys } = config;
  const siteOf = (name: string): CallSite<unknown> => ({ name, method, events: states.publisher, classifier });

  const steps = [...policies.all].flatMap(([policy, { name, settings }]): PlacedStep[] => {
    const defaultKey = 'key' in policy ? defaultKeys?.[policy.key as PolicyKey] : undefined;
    const context: StepContext<unknown, unknown> = {
      site: siteOf(name),
      settings,
      uses: policies.usesOf(policy).map((use) => ({ site: siteOf(use.name), settings: use.settings as unknown })),
      state: states.of(policy),
      inbound,
      skipsWaits: testHooks !== undefined,
      timeLimit: policies.timeLimit,
      keySelector: (option) => selectKey ?? option ?? defaultKey,
    };
    return policy.steps.map((step) => ({ position: step.position, create: (next) => step.create(next, context) }));
  });
  if (reportsOutcome)
    steps.push({
      position: OUTCOME_EVENTS_POSITION,
      create: (next) => new OutcomeReporter(siteOf(reportedName), next),
    });
  if (isDurable && policies.with('recovers'))
    steps.push({ position: FAILURE_WATCHER_POSITION, create: (next) => new FailureWatcher(next) });

  const methodInvoker = new MethodInvoker(classifier);
  const invoker = classifier.startsAt ? new StreamStartInterceptor(classifier.startsAt, methodInvoker) : methodInvoker;
  const names = new Set([...namesOf(config), method, ...[...policies.all.values()].map(({ name }) => name)]);
  const innermost = [testHooks, states.injectedFaults].reduce<Interceptor>(
    (next, faults) =>
      faults ? new FaultInterceptor(siteOf(config.name), faults.watch(method, [...names]), next) : next,
    invoker,
  );
  return steps.sort((a, b) => b.position - a.position).reduce((next, step) => step.create(next), innermost);
}
