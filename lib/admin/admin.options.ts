import type { CanActivate, ConfigurableModuleAsyncOptions, ModuleMetadata, Type } from '@nestjs/common';
import { callback } from '../options/callbacks.js';
import type { OptionPath } from '../options/option-path.js';
import { listOf, shape, unchecked } from '../options/shapes.js';
import { flag, text, type Flag, type Parser } from '../options/values.js';

/** What Nest must know before any factory runs. */
export interface AdminRouteOptions {
  /** Where the dashboard is, below the global prefix. Default `'resilience'`. */
  path?: string;
  /** Every request to the API must pass these, and also carry the token if there is one. */
  guards?: (Type<CanActivate> | CanActivate)[];
  /** The modules that provide what the guards inject. */
  imports?: ModuleMetadata['imports'];
  /** For the controller of the static page, such as the `@Public()` that a global guard looks for. */
  pageDecorators?: ClassDecorator[];
  /** For the controller of the API. */
  apiDecorators?: ClassDecorator[];
  /** Lets operators make calls fail or wait, to rehearse an outage. Default false. */
  faultInjection?: Flag;
  /**
   * Lets operators read the payload of a dead or failing message, and the input and results of a saga. Each read is
   * audited. Default false.
   */
  showPayloads?: Flag;
}

export interface AdminTokenOptions {
  /** Every request to the API must carry `Authorization: Bearer <token>`. */
  token?: string;
}

export interface ResilienceAdminModuleOptions extends AdminRouteOptions, AdminTokenOptions {}

export interface ResilienceAdminModuleAsyncOptions
  extends AdminRouteOptions, ConfigurableModuleAsyncOptions<AdminTokenOptions, 'createAdminOptions'> {}

export type RouteSettings = Required<Omit<AdminRouteOptions, 'imports'>> & {
  faultInjection: boolean;
  showPayloads: boolean;
};

const PATH = /^[\w~-][\w.~-]*(\/[\w~-][\w.~-]*)*$/;
const FITS_A_HEADER = /^[\x21-\x7e]+$/;

const routePath: Parser<string> = (value, path) => {
  const bare = text(value, path).replace(/^\/+|(?<!\/)\/+$/g, '');
  if (!PATH.test(bare)) throw path.invalid(value, "Use a plain path, such as 'resilience' or 'ops/breakers'");
  return bare;
};

const guard: Parser<Type<CanActivate> | CanActivate> = (value, path) => {
  const candidate = value as CanActivate | null | undefined;
  if (typeof value === 'function' || typeof candidate?.canActivate === 'function') return value as CanActivate;
  throw path.invalid(value, 'Use a guard, or its class');
};

/** The value stays out of these messages, which end up in logs. */
const token: Parser<string> = (value, path) => {
  if (typeof value !== 'string' || value.trim() === '') throw path.error('use text that is not blank');
  if (!FITS_A_HEADER.test(value.trim())) throw path.error('use ASCII without spaces, since it travels in a header');
  return value.trim();
};

const decorators = listOf(callback<ClassDecorator>());
const routeFields = {
  path: routePath,
  guards: listOf(guard),
  pageDecorators: decorators,
  apiDecorators: decorators,
  faultInjection: flag,
  showPayloads: flag,
};

/** `otherOptions` may stand beside the routes' own, and are read elsewhere. */
export function readRouteOptions(options: unknown, otherOptions: readonly string[], path: OptionPath): RouteSettings {
  const given = shape({ ...unchecked(otherOptions), ...routeFields })(options, path);
  const { guards = [], pageDecorators = [], apiDecorators = [], faultInjection = false, showPayloads = false } = given;
  return { path: given.path ?? 'resilience', guards, pageDecorators, apiDecorators, faultInjection, showPayloads };
}

export function readToken(options: unknown, { guards }: RouteSettings, path: OptionPath): string | undefined {
  const given = shape({ token })(options, path).token;
  if (given === undefined && guards.length === 0) {
    throw path.error('neither token nor guards is set, so anyone could switch dependencies off. Give one of them');
  }
  return given;
}
