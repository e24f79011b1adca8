<!-- As udp, with all multicasts in one order. The first layer is the bottom one. -->
<config>
  <UDP bind_addr="${bind_addr:127.0.0.1}"
       bind_port="${bind_port}"
       external_addr="${external_addr}"
       external_port="${external_port}"
       allow_insecure="${allow_insecure:false}"
       mcast_addr="${mcast_addr}"
       mcast_port="${mcast_port}" />
  <PING initial_hosts="${hosts}" />
  <MERGE />
  <FD_SOCK />
  <FD_ALL />
  <VERIFY_SUSPECT />
  <NAKACK xmit_interval="15ms" />
  <UNICAST xmit_interval="15ms" />
  <GMS />
  <FRAG />
  <SEQUENCER />
  <STATE_TRANSFER />
</config>
