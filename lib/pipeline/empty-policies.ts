import { Logger } from '@nestjs/common';
import { outcomeFields } from '../call/outcome.options.js';
import { listNames, show } from '../options/option-path.js';
import { POLICY_KEYS, policyOf } from './named-policies.js';
import type { Runtime } from './runtime.js';

const logger = new Logger('Resilience');

/** Only a warning: `reconfigure` may turn policies on later. An option that is `false` is off on purpose. */
export function warnOfEmptyPolicies({ users, settings: { policies } }: Runtime): void {
  for (const [name, layer] of policies) {
    // Such rules still apply to the method's other decorators.
    if (Object.keys(outcomeFields).some((option) => Reflect.get(layer, option) !== undefined)) continue;
    const unprotected = (users.get(name) ?? []).filter(
      ({ config, resolved }) =>
        config.requiresConfiguredName?.name === name &&
        POLICY_KEYS.every(
          (key) =>
            layer[key] === undefined && config.uses[key]?.own !== false && !resolved?.policies.get(policyOf(key)),
        ),
    );
    if (unprotected.length === 0) continue;
    logger.warn(
      `The entry ${show(name)} in \`policies\` turns no policy on, so @Resilient does nothing for ` +
        `${listNames(unprotected.map(({ config }) => config.method))}. An option that is undefined counts as not set. ` +
        'Give it a value, or false if it is meant to be off.',
    );
  }
}
