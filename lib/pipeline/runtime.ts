import type { NamedPolicy } from '../call/policy.js';
import { listNames, OptionPath, ResilienceConfigError, show } from '../options/option-path.js';
import { buildChain } from './chain.js';
import { InjectedFaults, type FaultPlan } from './faults/injected-faults.js';
import { mergeLayers } from './merge.js';
import { allUses, namesOf, type MethodConfig } from './method-config.js';
import type { ModuleSettings } from './module.options.js';
import { POLICY_KEYS, readLayer, policyOf, type Layer } from './named-policies.js';
import { Pipeline } from './pipeline.js';
import { resolveConfig, type ResolvedConfig } from './resolved-config.js';
import type { SharedStates } from './shared-states.js';
import type { TestHooks } from './test-hooks.js';

/** Shares `reconfigure` and injected faults with other processes. */
export interface OverridesObserver {
  /** Throws for options that cannot be shared. */
  checkOverrides(layer: Layer, path: OptionPath): void;
  /** `layer` is all the overrides that the name now has. */
  onOverrides(name: string, layer: Layer | undefined): void;
  onFault(name: string, plan: FaultPlan | undefined): void;
}

/** The pipelines of one application and the options they run under. Every change is all or nothing. */
export class Runtime {
  overridesObserver: OverridesObserver | undefined = undefined;
  private readonly pipelinesByName = new Map<string, Pipeline[]>();
  private overrides: ReadonlyMap<string, Layer> = new Map();

  constructor(
    readonly settings: ModuleSettings,
    readonly states: SharedStates,
    readonly testHooks?: TestHooks,
  ) {
    states.start(settings);
  }

  /** The pipelines that use each name. */
  get users(): ReadonlyMap<string, readonly Pipeline[]> {
    return this.pipelinesByName;
  }

  /** What `reconfigure` has laid over each name. */
  get reconfigured(): ReadonlyMap<string, Layer> {
    return this.overrides;
  }

  /** Builds these pipelines, and again those that share a name with one: its options may be theirs too. */
  add(added: readonly Pipeline[]): void {
    const changed = new Map<string, Pipeline[]>();
    for (const pipeline of added) {
      pipeline.config.declared?.forEach(({ settings, path }, policy) =>
        policy.checkUse?.(settings, this.states.of(policy), path),
      );
      for (const name of namesOf(pipeline.config)) {
        changed.set(name, [...(changed.get(name) ?? this.pipelinesOf(name)), pipeline]);
      }
    }
    this.rebuild(changed, this.overrides);
  }

  reconfigure(name: string, options: unknown): void {
    this.override(name, options, this.overrides.get(name));
    this.overridesObserver?.onOverrides(name, this.overrides.get(name));
  }

  /** For overrides that were made elsewhere, and already hold the earlier ones. */
  replaceOverrides(name: string, options: unknown): void {
    this.override(name, options, undefined);
  }

  /** Lets operators inject faults, also into the pipelines that are already built. */
  allowFaults(): InjectedFaults {
    const { states } = this;
    const faults = (states.injectedFaults = new InjectedFaults());
    states.contributions.contributors.add(faults);
    states.events.isInjected = (event) => faults.isBehind(event);
    this.rebuild(new Map(this.pipelinesByName), this.overrides);
    return faults;
  }

  /** What `pipeline` would run under without any override. */
  deployedConfig({ config }: Pipeline): ResolvedConfig {
    const usersOf = (name: string): MethodConfig[] => this.pipelinesOf(name).map((user) => user.config);
    return resolveConfig(config, { settings: this.settings, overrides: new Map(), usersOf });
  }

  /** Turns `CallContext` on, also for the pipelines that are already built. */
  trackContext(): void {
    this.states.tracksContext = true;
    this.pipelinesByName.forEach((pipelines) => pipelines.forEach((pipeline) => (pipeline.tracksContext = true)));
  }

  /** Lets each `DurableRun` of `pipeline` see the failure that a fallback hides. Other chains do not pay for that. */
  makeDurable(pipeline: Pipeline): void {
    pipeline.isDurable = true;
    if (pipeline.resolved) this.build(pipeline, pipeline.resolved);
  }

  /** A copy of `pipeline` as it is now, with `top` above all its options. `top` must not configure shared state. */
  vary(pipeline: Pipeline, top: Layer, errorPath: OptionPath): Pipeline {
    const { config } = pipeline;
    const changed = POLICY_KEYS.filter((key) => top[key] !== undefined);
    const reopened = changed.map(
      (key) => [key, { ...config.uses[key], own: config.uses[key]?.own || undefined }] as const,
    );
    const varied = resolveConfig(
      { ...config, uses: { ...config.uses, ...Object.fromEntries(reopened) } },
      {
        settings: this.settings,
        overrides: new Map([[config.name, mergeLayers(this.overrides.get(config.name) ?? {}, top)]]),
        usersOf: (name) => this.pipelinesOf(name).map((user) => user.config),
        errorPath,
      },
    );
    const base = pipeline.resolved ?? varied;
    const policies = base.policies.replacing(changed.map(policyOf), varied.policies);
    return this.build(new Pipeline(config, pipeline), { ...base, policies });
  }

  private override(name: string, options: unknown, earlier: Layer | undefined): void {
    const pipelines = this.pipelinesOf(name);
    if (pipelines.length === 0) {
      const known = listNames(this.pipelinesByName.keys());
      throw new ResilienceConfigError(`There is no policy named ${show(name)}. Known policies: ${known}.`);
    }
    const path = new OptionPath(`reconfigure(${show(name)})`);
    const overrides = new Map(this.overrides);
    if (options === null) {
      overrides.delete(name);
    } else {
      const layer = readLayer(options, path);
      this.overridesObserver?.checkOverrides(layer, path);
      requireUsers(layer, name, pipelines, path);
      overrides.set(name, mergeLayers(earlier ?? {}, layer));
    }
    this.rebuild(new Map([[name, pipelines]]), overrides, path);
  }

  private pipelinesOf(name: string): Pipeline[] {
    return this.pipelinesByName.get(name) ?? [];
  }

  private rebuild(
    changed: Map<string, Pipeline[]>,
    overrides: ReadonlyMap<string, Layer>,
    errorPath?: OptionPath,
  ): void {
    const { settings, states } = this;
    const usersOf = (name: string): MethodConfig[] =>
      (changed.get(name) ?? this.pipelinesOf(name)).map(({ config }) => config);
    const checkModules = (policy: NamedPolicy, resolved: unknown, path: OptionPath): void => {
      if (!this.testHooks) policy.checkModules?.(resolved, states.of(policy), path);
    };
    const resolutions = [...new Set([...changed.values()].flat())].map((pipeline) => ({
      pipeline,
      resolved: resolveConfig(pipeline.config, { settings, overrides, usersOf, errorPath, checkModules }),
    }));
    for (const { pipeline, resolved } of resolutions) pipeline.check(resolved);

    this.overrides = overrides;
    changed.forEach((pipelines, name) => this.pipelinesByName.set(name, pipelines));
    for (const name of changed.keys()) states.release(name);
    for (const { pipeline, resolved } of resolutions) this.build(pipeline, resolved);
    // While a name has overrides, its unused state may be that of a deployed policy, which a restore turns on again.
    for (const name of changed.keys()) if (!overrides.has(name)) states.removeUnused(name);
  }

  private build(pipeline: Pipeline, resolved: ResolvedConfig): Pipeline {
    pipeline.resolved = resolved;
    pipeline.chain = buildChain(pipeline, resolved, this.states, this.testHooks);
    pipeline.tracksContext = this.states.tracksContext;
    return pipeline;
  }
}

/** Options that reach no method would let an operator believe that something has changed. */
function requireUsers(layer: Layer, name: string, pipelines: readonly Pipeline[], path: OptionPath): void {
  for (const key of POLICY_KEYS) {
    if (!layer[key] || pipelines.some(({ config }) => allUses(config.uses[key]).some((use) => use.name === name)))
      continue;
    throw path.at(key).error(`no method with that name has @${policyOf(key).decorator} or @Resilient`);
  }
}
