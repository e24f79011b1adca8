import { relative } from 'node:path';
import {
  hardStateCodec,
  epochsCodec,
  metaOf,
  RecordKind,
  configurationCodec,
  namesOf,
} from '../../consensus/index.js';
import type { Directory } from '../../storage/directory.js';
import { Damage, dataDamaged } from '../../storage/errors.js';
import { readIdentity } from '../../storage/open/identity.js';
import { checkSnapshotReaches, readSegments, type StoredSegment } from '../../storage/log/log-reader.js';
import { readManifest } from '../../storage/log/manifest.js';
import { HARD_STATE_FILE, COMMIT_MARK_FILE, readRecord } from '../../storage/record-file.js';
import { frameBytes, lastIndexOf } from '../../storage/log/segment-format.js';
import { FrameReader } from '../../storage/snapshots/snapshot-format.js';
import { snapshotFiles } from '../../storage/snapshots/snapshots.js';
import type { Finding, Report } from './report.js';

export interface Depth {
  /** Reads the whole snapshot, and not only its two ends. */
  readonly chunks?: boolean;
  /** Lists the records that hold any of these indexes. */
  readonly records?: { readonly from: number; readonly to: number } | undefined;
}

const kindName = (kind: number): string =>
  Object.entries(RecordKind).find(([, number]) => number === kind)?.[0] ?? String(kind);

/** One pass through a data directory, with the readers that a member's start uses. It takes no lock and writes nothing. */
export class DirectoryScan {
  readonly #report: Report;
  #votersIndex = -1;

  constructor(
    private readonly directory: Directory,
    private readonly depth: Depth,
  ) {
    const records = depth.records && { records: [] };
    this.#report = { directory: directory.path, segments: [], ...records, damage: [], harmless: [] };
  }

  async run(): Promise<Report> {
    const { damage, harmless } = this.#report;
    await this.#collectDamage(damage, () => this.#identity());
    await this.#collectDamage(damage, () => this.#hardState());
    if ((await this.directory.list()).includes(COMMIT_MARK_FILE))
      await this.#collectDamage(harmless, () => readRecord(this.directory, COMMIT_MARK_FILE));
    // The log comes first, because a running member saves a snapshot before it cuts the log.
    await this.#collectDamage(damage, () => this.#log());
    await this.#collectDamage(damage, () => this.#snapshot());
    return this.#report;
  }

  async #collectDamage(findings: Finding[], step: () => Promise<unknown>): Promise<void> {
    try {
      await step();
    } catch (error) {
      if (!(error instanceof Damage)) throw error;
      findings.push(this.#findingOf(error));
    }
  }

  #findingOf({ path, problem, place }: Damage): Finding {
    return { file: relative(this.directory.path, path) || '.', problem, ...place };
  }

  async #identity(): Promise<void> {
    Object.assign(this.#report, await readIdentity(this.directory));
  }

  async #hardState(): Promise<void> {
    const bytes = await readRecord(this.directory, HARD_STATE_FILE);
    const { owner } = this.#report;
    if (!bytes || !owner) return;
    const hardState = (owner.protocol === 'ZAB' ? epochsCodec : hardStateCodec).decode(bytes);
    if (!hardState)
      throw dataDamaged(
        this.directory.pathOf(HARD_STATE_FILE),
        `does not hold the hard state of ${owner.protocol}`,
      );
    this.#report.ballot = { ...hardState };
  }

  async #log(): Promise<void> {
    const manifest = await readManifest(this.directory);
    this.#report.base = { ...manifest.base };
    for await (const stored of readSegments(this.directory, manifest)) {
      const { name: file, segment, records, isOpen, isWhole, damage } = stored;
      const last = records.at(-1);
      this.#report.segments.push({
        file,
        bytes: segment.length,
        records: records.length,
        firstIndex: records[0]?.index,
        lastIndex: last && lastIndexOf(last),
        open: isOpen,
      });
      this.#records(stored);
      if (damage) this.#report.damage.push(this.#findingOf(damage));
      else if (!isWhole) {
        const problem = `has a torn or unfinished write at byte ${segment.length}, which nothing shows to have been synced`;
        this.#report.harmless.push({ file, problem, offset: segment.length, index: segment.lastIndex + 1 });
      }
    }
  }

  #records({ name: file, records }: StoredSegment): void {
    const wanted = this.depth.records;
    let offset = 0;
    for (const record of records) {
      const { index, count, term, time, kind, data } = record;
      if (wanted && index <= wanted.to && lastIndexOf(record) >= wanted.from)
        this.#report.records?.push({
          file,
          offset,
          index,
          count,
          term,
          time,
          kind: kindName(kind),
          bytes: data.length,
        });
      if (kind === RecordKind.voters) {
        const voters = configurationCodec.decode(data);
        if (voters) this.#noteVoters(index, namesOf(voters));
        else
          this.#report.damage.push({
            file,
            problem: `has an unreadable list of voters at byte ${offset}`,
            offset,
            index,
          });
      }
      offset += frameBytes(record);
    }
  }

  async #snapshot(): Promise<void> {
    // Older ones are left over from a crash, and are never read.
    const number = snapshotFiles.numbersIn(await this.directory.list()).at(-1);
    if (number !== undefined) await this.#readSnapshot(snapshotFiles.name(number));
    const { base, snapshot = { term: 0, index: 0 } } = this.#report;
    if (base) checkSnapshotReaches(this.directory, base, snapshot);
  }

  #readSnapshot(file: string): Promise<void> {
    const path = this.directory.pathOf(file);
    return this.directory.withFile(file, 'read', async (opened) => {
      const bytes = await opened.size();
      const frames = new FrameReader(opened, path, bytes);
      const { position, meta } = await frames.heading();
      this.#report.snapshot = { file, bytes, ...position };
      const voters = metaOf({ position, meta })?.voters;
      if (!voters) throw dataDamaged(path, 'has an unreadable list of voters at byte 0', { offset: 0 });
      this.#noteVoters(position.index, namesOf(voters));
      while (this.depth.chunks && (await frames.next()).length > 0);
    });
  }

  #noteVoters(index: number, names: string[]): void {
    if (index < this.#votersIndex) return;
    this.#votersIndex = index;
    this.#report.voters = names;
  }
}
