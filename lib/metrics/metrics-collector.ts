import type { MetricDefinition, Labels } from '../call/telemetry.js';
import type { Gauge } from '../pipeline/contributions.js';
import type { Runtime } from '../pipeline/runtime.js';
import { Counts, type Histogram } from './counts.js';
import { GAUGES } from './definitions.js';
import { Gauges } from './gauges.js';

/** What differs between the exporters. */
export interface Exporter<H extends Histogram> {
  createHistogram(labels: Labels): H;
  /** Called once for each gauge. An optional module's is known only when it is first reported. */
  addGauge(metric: MetricDefinition): void;
}

/** The samples of each gauge, by its name. */
export type Reading = ReadonlyMap<string, readonly Gauge[]>;

/**
 * The metrics of all the applications that share a registry or a meter. Counts outlive an application, since a counter
 * that fell would be taken for a restart of the process. Gauges go with it.
 */
export class MetricsCollector<H extends Histogram> {
  readonly counts: Counts<H>;
  private readonly applications = new Map<Runtime, Gauges>();
  private readonly gaugeNames = new Set<string>();
  private reading: Promise<Reading> | undefined = undefined;

  constructor(private readonly exporter: Exporter<H>) {
    this.counts = new Counts((labels) => exporter.createHistogram(labels));
  }

  /** Follows an application until it has shut down, once however many modules ask. */
  follow(runtime: Runtime, application: string = ''): void {
    if (this.applications.has(runtime)) return;
    GAUGES.forEach((metric) => this.declare(metric));
    this.applications.set(runtime, new Gauges(runtime, application));
    runtime.states.events.internal$.subscribe({
      next: (event) => this.counts.record(application, event),
      complete: () => this.applications.delete(runtime),
    });
  }

  /** All who ask while a reading is under way share it, as the metrics of one scrape do. */
  read(): Promise<Reading> {
    return (this.reading ??= this.takeReading().finally(() => (this.reading = undefined)));
  }

  /** Learns the gauges of optional modules, so that the first scrape has them. */
  async onApplicationBootstrap(): Promise<void> {
    await this.takeReading();
  }

  private async takeReading(): Promise<Reading> {
    this.applications.forEach(({ application }, runtime) => this.counts.startAtZero(application, runtime));
    const gauges = await Promise.all([...this.applications.values()].map((application) => application.read()));
    const reading = new Map<string, Gauge[]>();
    for (const gauge of highestOfEach(gauges.flat())) {
      this.declare(gauge);
      if (!reading.has(gauge.name)) reading.set(gauge.name, []);
      reading.get(gauge.name)!.push(gauge);
    }
    return reading;
  }

  private declare({ name, help }: MetricDefinition): void {
    if (this.gaugeNames.has(name)) return;
    this.gaugeNames.add(name);
    this.exporter.addGauge({ name, help });
  }
}

/** A series may stand only once. A sum would count twice what two applications read from one database. */
function highestOfEach(gauges: readonly Gauge[]): Iterable<Gauge> {
  const highest = new Map<string, Gauge>();
  for (const gauge of gauges) {
    const series = JSON.stringify([gauge.name, Object.entries(gauge.labels).sort()]);
    if (gauge.value > (highest.get(series)?.value ?? -Infinity)) highest.set(series, gauge);
  }
  return highest.values();
}
