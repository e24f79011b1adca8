<config>
  <TCP />
  <TCPPING />
  <MERGE />
  <FD_SOCK />
  <FD_ALL />
  <VERIFY_SUSPECT />
  <NAKACK />
  <UNICAST />
  <GMS />
  <FRAG />
  <LAMPORT start="${start:100}" />
</config>
