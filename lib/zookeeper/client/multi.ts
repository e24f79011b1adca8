import { checkKeys } from '../../core/arguments.js';
import { describeValue } from '../../core/names.js';
import { Op, Status } from '../protocol/codes.js';
import { MalformedError, type JuteReader, type JuteWriter } from '../protocol/jute.js';
import { readMulti, readStat, writeMultiEnd, writeMultiHeader } from '../protocol/records.js';
import { badArgument, listOf } from './arguments.js';
import { refusal } from './errors.js';
import type { Request, Requests } from './requests.js';
import type { ReadOperation, WriteOperation } from './types.js';

export const NODE_KEYS = ['acl', 'ephemeral', 'sequential', 'container', 'ttl'];

const WRITE_KEYS = new Map([
  ['create', ['op', 'path', 'data', ...NODE_KEYS]],
  ['setData', ['op', 'path', 'data', 'version']],
  ['delete', ['op', 'path', 'version']],
  ['check', ['op', 'path', 'version']],
]);
const READ_KEYS = new Map(['getData', 'getChildren'].map((op) => [op, ['op', 'path']]));

/** Whether a create's result has a Stat depends on the server's version, and shows in its type. */
const CREATES_WITH_STAT: readonly number[] = [Op.create2, Op.createContainer, Op.createTtl];

/** The result of an operation that failed. */
class Failure {
  constructor(readonly status: number) {}
}

function checkOperation(call: string, operation: { op: string } | undefined, keys: Map<string, string[]>) {
  const known = keys.get(operation?.op ?? '');
  if (known) return checkKeys(`An operation of ${call}`, operation, known);
  throw badArgument(
    `Each operation of ${call} needs an op of ${[...keys.keys()].join(', ')}, unlike ${describeValue(operation)}.`,
  );
}

function writeParts(writer: JuteWriter, parts: readonly Request<unknown>[]): void {
  for (const part of parts) part.write(writeMultiHeader(writer, part.op, -1));
  writeMultiEnd(writer);
}

function readParts(reader: JuteReader, parts: readonly Request<unknown>[]): unknown[] {
  let index = 0;
  const results = readMulti(reader, (type) => {
    const part = parts[index++];
    if (type === Op.error) return new Failure(reader.int());
    const result = part?.read(reader);
    if (CREATES_WITH_STAT.includes(type)) readStat(reader);
    return result;
  });
  if (results.length === parts.length) return results;
  throw new MalformedError(`A multi of ${parts.length} operations got ${results.length} results.`);
}

export function multiRequest(requests: Requests, operations: readonly WriteOperation[]): Request<unknown[]> {
  const parts = listOf('The operations', operations).map((operation): Request<unknown> => {
    checkOperation('multi', operation, WRITE_KEYS);
    const { path } = operation;
    if (operation.op === 'create')
      return requests.create(path, operation.data === undefined ? '' : operation.data, operation);
    if (operation.op === 'setData') return requests.setData(path, operation.data, operation.version);
    return requests[operation.op](path, operation.version);
  });
  return {
    op: Op.multi,
    path: parts[0]?.path,
    isWrite: true,
    write: (writer) => writeParts(writer, parts),
    read(reader) {
      const results = readParts(reader, parts);
      // After a failure every entry is one, and those before the culprit have the status `ok`.
      for (const [index, result] of results.entries()) {
        if (result instanceof Failure && result.status !== Status.ok)
          throw refusal(result.status, parts[index]?.path, index);
      }
      return results;
    },
  };
}

export function multiReadRequest(
  requests: Requests,
  operations: readonly ReadOperation[],
): Request<unknown[]> {
  const parts = listOf('The operations', operations).map((operation): Request<unknown> => {
    checkOperation('multiRead', operation, READ_KEYS);
    return requests[operation.op](operation.path, false);
  });
  return {
    op: Op.multiRead,
    write: (writer) => writeParts(writer, parts),
    read: (reader) =>
      readParts(reader, parts).map((result, index) =>
        result instanceof Failure ? refusal(result.status, parts[index]?.path) : result,
      ),
  };
}
