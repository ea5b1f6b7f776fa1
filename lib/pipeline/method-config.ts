import type { KeySelector } from '../call/key.js';
import type { ParsedOutcome } from '../call/outcome.options.js';
import type { MethodPolicy, Policy } from '../call/policy.js';
import type { ReturnKind } from '../call/return-kind.js';
import type { OptionPath } from '../options/option-path.js';
import { POLICY_KEYS, type ParsedOptions, type Layer, type PolicyKey } from './named-policies.js';

/** A method's use of one named policy. */
export interface PolicyUse {
  readonly name: string;
  readonly path: OptionPath;
  /** The options written on the method itself. */
  readonly own: ParsedOptions | false | undefined;
  /** Whether the method asks for this very policy, rather than for whatever its name has configured. */
  readonly explicit: boolean;
  /** Options below even `defaults`. */
  readonly builtIn?: ParsedOptions;
  /** The method's further uses of the policy, each with its own name, if the policy is `repeatable`. */
  readonly others?: readonly PolicyUse[];
}

/** A method's use of a policy that only its decorator configures. */
export interface DeclaredPolicy {
  readonly name: string;
  readonly settings: unknown;
  readonly path: OptionPath;
}

type PolicyUses = { readonly [K in PolicyKey]?: PolicyUse };

/** What one method asks for, read and checked, but not yet merged with the application's options. */
export interface MethodConfig {
  /** `Class.method` */
  readonly method: string;
  /** The name for whatever has none of its own. */
  readonly name: string;
  readonly uses: PolicyUses;
  /** A name that must be among the `policies` of `forRoot`, and the decorator that requires it. */
  readonly requiresConfiguredName?: { readonly name: string; readonly path: OptionPath };
  readonly outcome?: ParsedOutcome;
  /** The policies that only their decorators configure. */
  readonly declared?: ReadonlyMap<MethodPolicy, DeclaredPolicy>;
  /** Set if its class has decorators: the policies that a call through `this` skips, since the outer call has them. */
  readonly classPolicies?: ReadonlySet<Policy>;
  /** Whether the method is a controller's, and so serves this service's own clients. */
  readonly inbound?: boolean;
  /** See `Operation.isLeaf`. */
  readonly isLeaf?: boolean;
  readonly declaredKind?: ReturnKind;
  /** Takes the place of every policy's `key` option. */
  readonly selectKey?: KeySelector;
  /** Used by a policy that has no `key` option. */
  readonly defaultKeys?: { readonly [K in PolicyKey]?: KeySelector };
}

/**
 * Uses every policy that is configured under `name` or in `overrides`. The policies in `onByDefault` are on without
 * that, and their options there have the lowest precedence.
 */
export function useConfigured(
  name: string,
  overrides: Layer,
  path: OptionPath,
  onByDefault: { readonly [K in PolicyKey]?: ParsedOptions } = {},
): PolicyUses {
  const use = (key: PolicyKey): PolicyUse => ({
    name,
    path: path.at(key),
    own: overrides[key],
    explicit: key in onByDefault,
    builtIn: onByDefault[key],
  });
  return Object.fromEntries(POLICY_KEYS.map((key) => [key, use(key)]));
}

export function allUses(first: PolicyUse | undefined): PolicyUse[] {
  return first ? [first, ...(first.others ?? [])] : [];
}

export function namesOf({ name, uses }: MethodConfig): string[] {
  return [
    ...new Set([
      name,
      ...Object.values(uses)
        .flatMap(allUses)
        .map((use) => use.name),
    ]),
  ];
}
