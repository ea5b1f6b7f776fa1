import { errorClassifier, type ErrorClassifier, type ParsedClassifier } from '../call/outcome.options.js';
import { listNames, OptionPath, show, type ResilienceConfigError } from '../options/option-path.js';
import { byName, listOf, shape } from '../options/shapes.js';
import { flag, type Flag } from '../options/values.js';
import { readLayer, type Layer } from './named-policies.js';
import { POLICIES, type PolicyOptions, type PolicyModuleOptions } from './policies.js';

export interface ResilienceModuleOptions extends PolicyModuleOptions {
  /** Fills in the options of every policy. It never turns one on. */
  defaults?: PolicyOptions;
  /** Options by name, for the decorators that use the name, `@Resilient` and `ResilienceService.execute`. */
  policies?: Record<string, PolicyOptions>;
  /** Say what errors mean, for all methods. They are asked after a method's own rules and before the built-in ones. */
  classifiers?: readonly ErrorClassifier[];
  /**
   * Turns on `CallContext`, and cancels nested calls with their parent. By default it is off, unless the application uses
   * the HTTP client. `ResilienceService.fetch` and the server module always turn it on.
   */
  context?: Flag;
  /** Sets `Retry-After`, and gives microservice, WebSocket and GraphQL callers the error's code. Default true. */
  mapErrors?: Flag;
}

/** It also holds the options that policies add, which only those policies read. */
export interface ModuleSettings {
  readonly defaults: Layer;
  readonly policies: ReadonlyMap<string, Layer>;
  readonly classifiers: readonly ParsedClassifier[];
  readonly context?: boolean;
  readonly mapErrors: boolean;
}

export const MODULE_OPTIONS = Symbol.for('nestjs-breakwater:options');
export const FOR_ROOT = new OptionPath('ResilienceModule.forRoot');

const read = shape({
  defaults: readLayer,
  policies: byName(readLayer),
  ...Object.fromEntries(POLICIES.flatMap(({ moduleOptions = {} }) => Object.entries(moduleOptions))),
  classifiers: listOf(errorClassifier),
  context: flag,
  mapErrors: flag,
});

export function readModuleOptions(options: unknown = {}): ModuleSettings {
  return {
    defaults: {},
    policies: new Map(),
    classifiers: [],
    mapErrors: true,
    ...read(options, FOR_ROOT),
  };
}

export function unknownPolicy(name: string, { policies }: ModuleSettings, path: OptionPath): ResilienceConfigError {
  return path.error(
    `no policy is named ${show(name)}. Add it to \`policies\` in ResilienceModule.forRoot. ` +
      `Known policies: ${listNames(policies.keys())}`,
  );
}
