import { join } from 'node:path';
import { OFFLINE_CURE } from '../../storage/errors.js';
import type { Finding, RecordFacts, Report, SegmentFacts } from './report.js';

/** Names come from a file, and must not steer the terminal. */
const shown = (value: unknown): string => JSON.stringify(value);

const row = (label: string, text: string | undefined): string[] =>
  text === undefined ? [] : [`${label.padEnd(10)}${text}`];

const segmentText = ({ file, firstIndex, lastIndex = 0, records, bytes, open }: SegmentFacts): string =>
  `${file}: ${firstIndex === undefined ? 'no index' : `indexes ${firstIndex} to ${lastIndex}`}, ` +
  `${records} records, ${bytes} bytes${open ? ', open (the member is running, or did not close it)' : ''}`;

function recordText({ file, offset, index, count, term, time, kind, bytes }: RecordFacts): string {
  const indexes = count > 1 ? `indexes ${index} to ${index + count - 1}` : `index ${index}`;
  const when = (new Date(time).toJSON() as string | null) ?? time;
  return `${indexes}, term ${term}, ${kind}, ${bytes} bytes, ${when}, at byte ${offset} of ${file}`;
}

export function contentLines(report: Report): string[] {
  const { directory, owner, format, diskId, ballot, voters, snapshot, base, segments, records = [] } = report;
  const hardState = Object.entries(ballot ?? {}).map(([name, value]) => `${name} ${shown(value)}`);
  return [
    row('Directory', directory),
    row(
      'Owner',
      owner &&
        `member ${shown(owner.member)} of cluster ${shown(owner.cluster)}, on ${shown(owner.protocol)}`,
    ),
    row('Format', format?.toString()),
    row('Disk id', diskId && shown(diskId)),
    row('Ballot', hardState.join(', ') || 'none'),
    row('Voters', voters?.map(shown).join(', ')),
    row(
      'Snapshot',
      snapshot
        ? `${snapshot.file}: up to index ${snapshot.index} of term ${snapshot.term}, ${snapshot.bytes} bytes`
        : 'none',
    ),
    row('Log', base && `continues after index ${base.index} of term ${base.term}`),
    ...segments.map((segment) => row('Segment', segmentText(segment))),
    ...records.map((record) => row('Record', recordText(record))),
  ].flat();
}

export function findingLines({ directory, damage, harmless }: Report): string[] {
  const text = ({ file, problem, index }: Finding): string =>
    `${join(directory, file)} ${problem}${index === undefined ? '' : ` (the record at index ${index})`}.`;
  return [
    ...harmless.map((finding) => row('Harmless', `${text(finding)} The next start does without it.`)),
    ...damage.map((finding) => row('DAMAGED', text(finding))),
    row('Cure', damage.length > 0 ? `${OFFLINE_CURE} Never remove single files.` : undefined),
  ].flat();
}

export function intactLine({ directory, segments, snapshot }: Report): string {
  const records = segments.reduce((sum, segment) => sum + segment.records, 0);
  return `${directory} is intact: ${records} records in ${segments.length} segments, and ${snapshot ? `a snapshot of ${snapshot.bytes} bytes` : 'no snapshot'}.`;
}
