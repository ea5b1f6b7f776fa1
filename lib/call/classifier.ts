import { builtInVerdict } from './clients/client-rules.js';
import { FailedResult, ThrownFailure, type Failure } from './failure.js';
import type { ParsedClassifier, ParsedOutcome } from './outcome.options.js';
import { amend, VERDICTS, type Verdict } from './verdict.js';

/** Decides, for all the policies of one method, what its errors and values mean. */
export class Classifier {
  readonly startsAt: ((item: unknown) => boolean) | undefined;
  private readonly classifiers: readonly ParsedClassifier[];
  private readonly ignored: NonNullable<ParsedOutcome['ignore']>;
  private readonly failing: NonNullable<ParsedOutcome['failOn']>[];

  /** `layers` go from lowest precedence to highest. A layer replaces those below; rules within one add up. */
  constructor(
    private readonly method: string,
    layers: readonly (readonly ParsedOutcome[])[],
    private readonly moduleClassifiers: readonly ParsedClassifier[] = [],
  ) {
    const highest = <K extends keyof ParsedOutcome>(option: K): NonNullable<ParsedOutcome[K]>[] =>
      layers
        .map((layer) => layer.map((rules) => rules[option]).filter((rule) => rule !== undefined))
        .findLast((rules) => rules.length > 0) ?? [];
    this.classifiers = highest('classify');
    this.ignored = highest('ignore').flat();
    this.failing = highest('failOn');
    const starts = highest('startsAt');
    this.startsAt = starts.length > 0 ? (item) => starts.some((startsAt) => startsAt(item)) : undefined;
  }

  /** `inner` is the verdict of a nested call that threw this error. */
  classifyError(error: unknown, inner?: Verdict): Failure {
    let builtIn: Verdict | undefined;
    const verdict = ask(this.classifiers, error, () => {
      if (this.ignored.some((matches) => matches(error))) return VERDICTS.ignored;
      return inner ?? ask(this.moduleClassifiers, error, () => (builtIn = builtInVerdict(error)));
    });
    return new ThrownFailure(verdict, error, verdict === builtIn ? undefined : verdict);
  }

  /** Whether the dependency has said no, and would say so again. */
  isRejection(error: unknown): boolean {
    const { outcome, inconclusive } = this.classifyError(error).verdict;
    return outcome === 'ignored' && !inconclusive;
  }

  get checksValues(): boolean {
    return this.failing.length > 0;
  }

  classifyValue(value: unknown): Failure | undefined {
    return this.checksValues && this.failsOn(value) ? new FailedResult(this.method, value) : undefined;
  }

  private failsOn(value: unknown): boolean {
    return this.failing.some((failOn) => failOn(value));
  }
}

/** Asks each classifier in turn. What they leave open is decided by `otherwise`. */
function ask([first, ...rest]: readonly ParsedClassifier[], error: unknown, otherwise: () => Verdict): Verdict {
  if (!first) return otherwise();
  const answer = first(error);
  if (typeof answer === 'string') return VERDICTS[answer];
  const verdict = ask(rest, error, otherwise);
  return answer ? amend(verdict, answer) : verdict;
}
