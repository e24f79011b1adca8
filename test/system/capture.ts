const FILE_HEAD_BYTES = 24;
const RECORD_HEAD_BYTES = 16;
const ETHERNET_BYTES = 14;
const [IPV4, TCP, UDP] = [0x0800, 6, 17];

/** What a pcap file holds for one port: each datagram, and all that each connection sent there. */
export function sentTo(port, pcap) {
  const sent = new Map();
  for (let offset = FILE_HEAD_BYTES; offset < pcap.length;) {
    const start = offset + RECORD_HEAD_BYTES;
    offset = start + pcap.readUInt32LE(offset + 8);
    if (pcap.readUInt16BE(start + 12) !== IPV4) continue;
    const ip = pcap.subarray(start + ETHERNET_BYTES, offset);
    const segment = ip.subarray((ip[0] & 15) * 4, ip.readUInt16BE(2));
    if (![TCP, UDP].includes(ip[9]) || segment.readUInt16BE(2) !== port) continue;
    const isTcp = ip[9] === TCP;
    const key = isTcp ? ip.toString('hex', 12, 20) + segment.readUInt16BE(0) : offset;
    const hex = (sent.get(key)?.hex ?? '') + segment.toString('hex', isTcp ? (segment[12] >> 4) * 4 : 8);
    sent.set(key, { isTcp, host: ip.subarray(16, 20).join('.'), port, hex });
  }
  return [...sent.values()].filter(({ hex }) => hex);
}
