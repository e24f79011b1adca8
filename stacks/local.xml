<!-- One member on its own, with every block and no socket or file. For unit tests. The first layer is the bottom one. -->
<config>
  <LOOPBACK />
  <NAKACK />
  <UNICAST />
  <GMS />
  <FRAG />
  <STATE_TRANSFER />
  <RAFT storage="memory" />
  <REPLICA />
</config>
