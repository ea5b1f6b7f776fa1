import type { OptionPath } from '../../options/option-path.js';
import { shape, isRecord, byName, type Parsed } from '../../options/shapes.js';
import { oneOf, text, flag, timeLimit, type Parser, type Flag, type Duration } from '../../options/values.js';

export interface FeatureToggleOptions {
  /**
   * `'skip'` lets the call succeed with nothing, but a stored message, call or saga step waits for the toggle.
   * Default `'refuse'`, so that a `@Fallback` can answer.
   */
  whenOff?: 'refuse' | 'skip';
}

/** The part of an OpenFeature server client that is used. */
export interface ToggleProvider {
  getBooleanDetails(
    flagKey: string,
    defaultValue: boolean,
    context?: object,
    options?: object,
  ): Promise<{ value: boolean; errorCode?: string; errorMessage?: string }>;
  addHandler?(event: string, handler: () => void): void;
  removeHandler?(event: string, handler: () => void): void;
}

/** The options of `forRoot` that are about toggles. */
export interface ToggleModuleOptions {
  /** Every toggle, with the value it has while neither an operator nor the provider says otherwise. */
  toggles?: Record<string, Flag>;
  /** An OpenFeature client to ask for the toggles' values. */
  toggleProvider?: ToggleProvider;
  /** How long the provider may take before the declared value stands in. Default `'250ms'`. */
  toggleTimeout?: Duration;
}

export interface ToggleUse {
  readonly name: string;
  readonly skips: boolean;
}

const options = shape({ whenOff: oneOf('refuse', 'skip') });

export function readFeatureToggle([name, given = {}]: readonly unknown[], path: OptionPath): ToggleUse {
  return { name: text(name, path.at('name')), skips: options(given, path).whenOff === 'skip' };
}

const toggleProvider: Parser<ToggleProvider> = (value, path) => {
  if (typeof (value as Partial<ToggleProvider> | null)?.getBooleanDetails === 'function')
    return value as ToggleProvider;
  // The value stays out of the message: a provider given in its client's place holds an API key.
  throw path.error('it has no getBooleanDetails method. Use a client, as from OpenFeature.getClient()');
};

/** Elsewhere `undefined` leaves the default, but a toggle has none, and would seem not to be declared. */
const toggles: Parser<Map<string, boolean>> = (value, path) => {
  const unset = isRecord(value) ? Object.keys(value).find((name) => value[name] === undefined) : undefined;
  if (unset === undefined) return byName(flag)(value, path);
  throw path.at(unset).invalid(undefined, 'A toggle has no default: give one, as in process.env.NAME ?? true');
};

export const toggleModuleFields = { toggles, toggleProvider, toggleTimeout: timeLimit };

export type ToggleModuleSettings = Parsed<typeof toggleModuleFields>;
