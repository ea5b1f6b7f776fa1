import type { Sections } from '../../protocol.js';
import { bytes, clock, count, duration, faultEffects } from '../format.js';
import type { Condition } from './conditions.js';

/** Something wrong in what another module reports. */
export interface ModuleAlert extends Condition {
  readonly title: string;
  readonly text: string;
  readonly error?: string;
  /** The worklist in which to deal with it. */
  readonly worklist?: string;
  /** A worklist that may show the cause. */
  readonly causes?: string;
  /** The name of the injected fault that it shows. */
  readonly fault?: string;
  /** The HTTP client that it is about. An outage of that client explains it. */
  readonly client?: string;
  /** The consumer that is behind. An outage of the calls that this consumer repeats explains it. */
  readonly consumer?: string;
}

const LATE_MS = 60_000;
const LAG_BYTES = 100e6;
const CAPTURE_PROBLEM = 'Changes of its table may be late, incomplete or missing.';
const SETTINGS_UNREAD =
  'The shared settings could not be read at startup. This replica does not know what operators set before: ' +
  'a toggle that they switched off may be on here.';

export function moduleAlertsOf(sections: Sections): ModuleAlert[] {
  const all = [faults, server, fleet, hosts, database, relay, outbox, sagas, capture, twoPhase, reports].flatMap(
    (find) => [...find(sections)],
  );
  return all.sort((a, b) => Number(b.tone === 'bad') - Number(a.tone === 'bad'));
}

function* readError(title: string, error: string | undefined): Iterable<ModuleAlert> {
  if (error) yield { tone: 'bad', label: 'Error', title, text: 'Its figures may be old or missing.', error };
}

function reports({ sectionsError }: Sections): Iterable<ModuleAlert> {
  return readError('Module reports', sectionsError);
}

function* faults({ faults = {} }: Sections): Iterable<ModuleAlert> {
  for (const [fault, { until, reason, ...effects }] of Object.entries(faults)) {
    const text = `This is a rehearsal: ${faultEffects(effects)}, until ${clock(until)}.${reason ? ` “${reason}”` : ''}`;
    yield { tone: 'warn', label: 'Injected', title: `Fault in ${fault}`, text, fault };
  }
}

function* server({ server }: Sections): Iterable<ModuleAlert> {
  if (!server?.shedding?.active) return;
  const text = 'The event loop is saturated. Requests that wait too long are refused with 503.';
  yield { tone: 'bad', label: 'Shedding', title: 'Incoming requests', text };
}

function* fleet({ fleet }: Sections): Iterable<ModuleAlert> {
  if (!fleet || fleet.connected) return;
  const outage = `Out of reach since ${clock(fleet.since)}. Replicas decide alone, and a change reaches only this one.`;
  const text = fleet.settingsUnread ? `${outage} ${SETTINGS_UNREAD}` : outage;
  yield { tone: 'bad', label: 'Disconnected', title: 'Redis', text, error: fleet.error };
}

function* hosts(sections: Sections): Iterable<ModuleAlert> {
  for (const [name, { panic, hosts }] of Object.entries(sections.hosts)) {
    const ejected = hosts.filter(({ state }) => state === 'ejected');
    if (ejected.length === 0) continue;
    const title = `Hosts of ${name}`;
    const text = `${ejected.length} of ${count(hosts.length, 'host')} out of service.`;
    const error = ejected.map(({ host, reason }) => `${host}: ${reason}`).join('\n');
    yield panic
      ? {
          tone: 'bad',
          label: 'Panic',
          title,
          text: `${text} Too few are left, so calls go to all.`,
          error,
          client: name,
        }
      : { tone: 'warn', label: 'Ejected', title, text, error, client: name };
  }
}

/** Sagas and change capture use the outbox's database, so they share its card while it cannot be read. */
function database({ outbox, sagas, capture = {} }: Sections): Iterable<ModuleAlert> {
  const errors = [
    ...readError('Sagas', sagas?.error),
    ...Object.entries(capture).flatMap(([topic, { error }]): ModuleAlert[] =>
      error ? [{ tone: 'bad', label: 'Error', title: `Capture of ${topic}`, text: CAPTURE_PROBLEM, error }] : [],
    ),
  ];
  if (!outbox?.error) return errors;
  const text = 'Its database cannot be read, so its figures are unknown.';
  const error = [outbox.error, ...errors.map(({ title, error }) => `${title}: ${error}`)].join('\n');
  return [{ tone: 'bad', label: 'Error', title: 'Outbox', text, error }];
}

function* relay({ outbox = {} }: Sections): Iterable<ModuleAlert> {
  const { cannotClaim, vacuumHeldBack } = outbox;
  const title = 'Outbox';
  // A database that cannot be read has a card already.
  if (cannotClaim && !outbox.error) {
    const text = `The relay cannot take messages from the database for ${count(cannotClaim.length, 'consumer')}.`;
    const error = cannotClaim.map(({ consumer, error }) => `${consumer}: ${error}`).join('\n');
    yield { tone: 'bad', label: 'Cannot claim', title, text, error };
  }
  if (vacuumHeldBack) {
    const { deadRows, transactionAgeMs } = vacuumHeldBack;
    const age = transactionAgeMs === null ? 'a long time' : duration(transactionAgeMs);
    const text =
      `A transaction has been open for ${age}, and ${count(deadRows, 'old row')} wait for vacuum. ` +
      'Delivery gets slower until that transaction ends.';
    yield { tone: 'warn', label: 'Vacuum held back', title, text };
  }
}

function* outbox({ outbox }: Sections): Iterable<ModuleAlert> {
  for (const { consumer: title, backlog, oldestAgeMs, dead } of outbox?.consumers ?? []) {
    if (dead > 0) {
      const text = `${count(dead, 'message')} will not be tried again without you.`;
      yield { tone: 'bad', label: 'Dead letters', title, text, worklist: 'dead-letters' };
    }
    if (outbox?.overdue?.includes(title)) {
      const text = `${count(backlog, 'message')} waiting, the oldest for ${duration(oldestAgeMs ?? 0)}. That is longer than maxAge.`;
      yield { tone: 'bad', label: 'Overdue', title, text, consumer: title, causes: 'failing-messages' };
    } else if (backlog > 0 && oldestAgeMs && oldestAgeMs > LATE_MS) {
      const text = `${count(backlog, 'message')} waiting, the oldest for ${duration(oldestAgeMs)}.`;
      yield { tone: 'warn', label: 'Behind', title, text, consumer: title, causes: 'failing-messages' };
    }
  }
  if (outbox?.overdueDelayed) {
    const text = `No relay has released ${count(outbox.overdueDelayed, 'delayed message')} whose time has long come.`;
    yield { tone: 'bad', label: 'Overdue', title: 'Delayed messages', text };
  }
  const { count: unrouted = 0, oldestAgeMs } = outbox?.unrouted ?? {};
  if (unrouted > 0 && oldestAgeMs && oldestAgeMs > LATE_MS) {
    const text = `${count(unrouted, 'message')} that no consumer subscribes to, the oldest for ${duration(oldestAgeMs)}.`;
    yield { tone: 'warn', label: 'Unrouted', title: 'Outbox', text };
  }
}

function* sagas({ sagas }: Sections): Iterable<ModuleAlert> {
  const title = 'Sagas';
  if (sagas?.stuck) {
    const text = `${count(sagas.stuck, 'saga')} can go no further without you.`;
    yield { tone: 'bad', label: 'Stuck', title, text, worklist: 'stuck-sagas' };
  }
  if (sagas?.overdueCompensations) {
    const text = `${count(sagas.overdueCompensations, 'saga has', 'sagas have')} been undoing one step for longer than maxAge.`;
    yield { tone: 'bad', label: 'Not undone', title, text, worklist: 'compensating-sagas' };
  }
  if (sagas?.skippedSteps) {
    const text =
      `Sagas went on without ${count(sagas.skippedSteps.length, 'step')} that the code no longer has. ` +
      'If that is meant, add each step to retired.';
    const error = sagas.skippedSteps.map(({ saga, step }) => `${saga}: ${step}`).join('\n');
    yield { tone: 'warn', label: 'Skipped', title, text, error };
  }
}

function* capture({ capture = {} }: Sections): Iterable<ModuleAlert> {
  for (const [topic, { table, lagBytes = 0, error }] of Object.entries(capture)) {
    // A capture with an error has a card already.
    if (error || lagBytes <= LAG_BYTES) continue;
    yield { tone: 'warn', label: 'Behind', title: `Capture of ${topic}`, text: `${table} lags by ${bytes(lagBytes)}.` };
  }
}

function twoPhase({ twoPhase = {} }: Sections): Iterable<ModuleAlert> {
  const { inDoubt, error } = twoPhase;
  const title = 'Two-phase commit';
  if (!inDoubt) return readError(title, error);
  const text = `${count(inDoubt, 'transaction')} prepared but not settled, and holding locks.`;
  return [{ tone: error ? 'bad' : 'warn', label: 'In doubt', title, text, error }];
}
