// Requests without their length and xid, so that a load can encode one once and send it many times.
import { AddWatchMode, ANY_VERSION, CreateMode, Op } from '../../../dist/lib/zookeeper/protocol/codes.js';
import { JuteWriter } from '../../../dist/lib/zookeeper/protocol/jute.js';
import {
  OPEN_ACL,
  writeAcl,
  writeMultiEnd,
  writeMultiHeader,
} from '../../../dist/lib/zookeeper/protocol/records.js';

const DATA = Buffer.alloc(100, 'x');

const writer = new JuteWriter(64 * 1024);

export const create = (path, mode = CreateMode.persistent, data = DATA) =>
  writeAcl(writer.int(Op.create).string(path).buffer(data), OPEN_ACL).int(mode).take();

export const setData = (path, data = DATA) =>
  writer.int(Op.setData).string(path).buffer(data).int(ANY_VERSION).take();

export const remove = (path) => writer.int(Op.delete).string(path).int(ANY_VERSION).take();

export function multi(...steps) {
  writer.int(Op.multi);
  for (const step of steps) writeMultiHeader(writer, step.readInt32BE(), -1).raw(step.subarray(4));
  return writeMultiEnd(writer).take();
}

export const getData = (path) => writer.int(Op.getData).string(path).boolean(false).take();

export const sync = () => writer.int(Op.sync).string('/').take();

export const addWatch = (path) => writer.int(Op.addWatch).string(path).int(AddWatchMode.persistent).take();

export const closeSession = () => writer.int(Op.closeSession).take();
